#include "scull/engine/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/arrow/table.h"
#include "scull/data/encoder.h"
#include "scull/data/first_look.h"
#include "scull/data/images/image_source.h"
#include "scull/data/loader.h"
#include "scull/data/statistics.h"
#include "scull/engine/fit_catalogue.h"
#include "scull/engine/training_rows.h"

namespace scull {
namespace {

using FeatureType = Feature::Type;

/// Fits in up to two passes. The first finds what decides which rows are good and which are held
/// out. The second sees only the rows that training will.
class Fitter {
 public:
  Fitter(Context& context, const TrainJob& job)
      : context_(context), job_(job), set_(job.model.schema.feature_set()), label_(set_.label) {}

  FeatureSet fit(const FeatureSet* earlier) && {
    if (earlier != nullptr) adopt_from(*earlier);
    count_numbered_columns();
    fit_shapes();
    if (earlier != nullptr) adopt_classes_from(earlier->label);
    fit_statistics();
    if (predicts_sequence(label_.task)) fit_target(earlier);
    return std::move(set_);
  }

 private:
  void adopt_from(const FeatureSet& earlier) {
    for (Feature& feature : set_.features) {
      const auto old = std::ranges::find(earlier.features, feature.name, &Feature::name);
      if (old == earlier.features.end() || old->type != feature.type ||
          old->log1p != feature.log1p || old->standardise != feature.standardise ||
          old->buckets != feature.buckets) {
        continue;
      }
      const bool shapes_weights = !feature.is_list() ||
                                  feature.pooling == Feature::Pooling::kNone ||
                                  label_.task == Task::kSequence;
      if (feature.width == 0 && shapes_weights) feature.width = old->width;
      if (feature.width != old->width) continue;
      feature.scalings = old->scalings;
      feature.boundaries = old->boundaries;
    }
    for (Label& part : label_.parts()) {
      for (const Label& old : earlier.label.parts()) {
        if (part.task != old.task || part.column != old.column) continue;
        part.mean = old.mean;
        part.deviation = old.deviation;
        scaled_labels_.insert(&part);
      }
    }
  }

  void adopt_classes_from(const Label& earlier) {
    const auto was_known = [&](const std::string& name) {
      return std::ranges::count(earlier.classes, plain_class(name),
                                [](const std::string& old) { return plain_class(old); }) > 0;
    };
    if (label_.task == Task::kMulticlass && job_.model.schema.label().classes.empty() &&
        std::ranges::all_of(label_.classes, was_known)) {
      label_.classes = earlier.classes;
    }
  }

  /// A file to be scored may lack the label, which only the number of its columns then shows.
  void count_numbered_columns() {
    const ReaderSpec reader = job_.data.reader.applied_to({});
    if (reader.format != "csv" || reader.columns.names) return;
    const std::vector<DataFile> files = job_.data.files(context_.file_system);
    if (are_tables(context_.file_system, files)) return;
    const Encoder encoder(job_.model.schema, reader.columns, Encoder::Purpose::kTraining);
    const ColumnRequest request{encoder.columns(), reader.columns};
    const FileLayout layout =
        first_layout(context_.file_system, files, column_format(reader.format), request);
    if (layout.columns.back() == std::to_string(layout.columns.size())) {
      set_.numbered_columns = std::ssize(layout.columns);
    }
  }

  LoaderOptions raw_rows() const {
    constexpr int64_t kBatchRows = 1024;
    // Single ids have no statistics, and only decide which rows are good. Where no row may be
    // skipped, a table need not decode them.
    FeatureSet needed = set_;
    if (job_.data.max_bad_rows == 0 && job_.later_phases.empty() &&
        job_.data.reader.user == nullptr &&
        are_tables(context_.file_system, job_.data.files(context_.file_system))) {
      std::erase_if(needed.features, [](const Feature& feature) {
        return feature.type == FeatureType::kId || feature.type == FeatureType::kCross;
      });
    }
    LoaderOptions options =
        plain_training_rows(context_.file_system, job_, with_raw_fields(schema_of(needed)));
    options.batch_size = kBatchRows;
    for (const DataPass& later : job_.later_phases) {
      std::ranges::move(later.files(context_.file_system), std::back_inserter(options.files));
    }
    return options;
  }

  void read(const LoaderOptions& options, const std::function<void(const Batch&)>& use) const {
    Loader loader(context_.file_system, context_.team, options);
    Batch batch = loader.make_batch();
    if (!loader.next(batch)) fail("{}: there is no row to train on", job_.data.path);
    do {
      use(batch);
    } while (loader.next(batch));
  }

  static std::span<const float> raw_values(const Schema& schema, const Batch& batch,
                                           const Feature& feature) {
    const Column& column = batch.columns[schema.field_index(raw_field(feature))];
    return std::span(column.numbers).first(batch.rows * column.width);
  }

  void fit_shapes() {
    const bool needs_classes = label_.task == Task::kMulticlass && label_.classes.empty();
    const bool needs_cut = !label_.time_column.empty() && !label_.held_out_from;
    std::map<Feature*, int64_t> sizes;
    for (Feature& feature : set_.features) {
      if (feature.type == FeatureType::kVector && feature.width == 0) sizes[&feature] = 0;
    }
    if (!needs_classes && !needs_cut && sizes.empty()) return;

    LoaderOptions options = raw_rows();
    options.hold_out = {};
    if (needs_classes) options.keep = {label_.column};
    std::map<std::string, std::string> classes;
    Reservoir<uint64_t> times;
    read(options, [&](const Batch& batch) {
      for (int64_t row = 0; row < batch.rows; ++row) {
        if (needs_classes) add_class(batch.kept[row], classes);
        if (needs_cut) times.add(batch.columns[options.schema.field_index(kTimeField)].ids[row]);
      }
      for (auto& [feature, size] : sizes) {
        for (const float length : raw_values(options.schema, batch, *feature)) {
          if (size == 0) size = static_cast<int64_t>(length);
        }
      }
    });
    for (const auto& [feature, size] : sizes) set_width(*feature, size, "size");
    if (needs_classes) set_classes(classes);
    if (needs_cut) set_cut(times.values());
  }

  void add_class(const std::string& text, std::map<std::string, std::string>& classes) const {
    classes.try_emplace(plain_class(text), plain_id(text));
    if (classes.size() <= kMostClasses) return;
    fail(
        "the label {} has more than the limit of {} classes. If it is a number, set data.task: "
        "regression",
        quote(label_.column), kMostClasses);
  }

  void set_classes(const std::map<std::string, std::string>& classes) {
    for (const auto& entry : classes) label_.classes.push_back(entry.second);
    std::ranges::stable_sort(label_.classes, {}, [](const std::string& name) {
      const double number = parse_real(name).value_or(INFINITY);
      return std::isnan(number) ? INFINITY : number;
    });
    if (classes.size() > 1) return;
    fail("every row has the label {}, so there is nothing to learn", quote(label_.classes[0]));
  }

  void set_cut(std::vector<uint64_t> times) {
    std::ranges::sort(times);
    const double kept = 1 - job_.validation_data.fraction;
    const auto position =
        static_cast<size_t>(std::llround(kept * static_cast<double>(times.size())));
    // The earliest time is always trained on.
    const auto cut = std::max(times.begin() + std::min(position, times.size() - 1),
                              std::ranges::upper_bound(times, times[0]));
    if (cut == times.end()) {
      fail("every row has the same time in {}, so none is later. Remove runner.valid_time_column",
           quote(label_.time_column));
    }
    label_.held_out_from = time_of(*cut);
    log::info("rows whose {} is {} or later are held out", quote(label_.time_column),
              time_of(*cut));
  }

  static void set_width(Feature& feature, int64_t width, std::string_view key) {
    if (width > kWidestFeature) {
      fail("the feature {} has {} items in a row, and the limit of its {} is {}{}",
           quote(feature.name), width, key, kWidestFeature,
           feature.is_list() ? ". Set max_len to keep the last ones" : "");
    }
    if (width == 0) log::warn("the feature {} is empty in every training row", quote(feature.name));
    feature.width = std::max<int64_t>(width, 1);
  }

  /// What one feature needs to know of its values.
  struct Tally {
    Feature* feature = nullptr;
    std::vector<Moments> moments;
    Reservoir<float> sample;
    float longest = 0;

    bool has_length() const { return feature->is_list() || feature->type == FeatureType::kTarget; }

    void add(std::span<const float> values) {
      for (size_t i = 0; i < values.size(); ++i) {
        if (std::isnan(values[i])) continue;
        if (has_length()) longest = std::max(longest, values[i]);
        if (feature->buckets > 0) sample.add(values[i]);
        if (!moments.empty()) moments[i % moments.size()].add(values[i]);
      }
    }

    void conclude() const {
      if (has_length()) set_width(*feature, static_cast<int64_t>(longest), "max_len");
      if (feature->buckets > 0)
        feature->boundaries = quantile_boundaries(sample.values(), feature->buckets);
      for (const Moments& of_value : moments) feature->scalings.push_back(of_value.scaling());
    }
  };

  bool needs_scale(const Label& part) const {
    return part.task == Task::kRegression && !scaled_labels_.contains(&part);
  }

  /// With no other class named, a misspelt one would make every row negative.
  static bool doubts_positive(const Label& part) {
    return !part.positive.empty() && part.negative.empty();
  }

  void conclude_label(Label& part, const Scaling& scaling) const {
    if (doubts_positive(part) && scaling.mean == 0) {
      fail("{} is {}, and no training row has that label",
           part.name.empty() ? "data.positive" : "data.labels: positive of " + quote(part.name),
           quote(part.positive));
    }
    if (!needs_scale(part)) return;
    part.mean = scaling.mean;
    part.deviation = scaling.deviation;
  }

  void fit_statistics() {
    std::vector<Tally> tallies;
    for (Feature& feature : set_.features) {
      const bool needs_scalings = feature.standardise && feature.scalings.empty();
      if (needs_scalings || feature.width == 0 ||
          (feature.buckets > 0 && feature.boundaries.empty())) {
        tallies.push_back({&feature, std::vector<Moments>(needs_scalings ? feature.width : 0)});
      }
    }
    const std::span<Label> parts = label_.parts();
    const auto is_open = [&](const Label& part) {
      return needs_scale(part) || doubts_positive(part);
    };
    if (tallies.empty() && std::ranges::none_of(parts, is_open)) return;

    log::info("fitting the features' statistics to {}", job_.data.path);
    const LoaderOptions options = raw_rows();
    std::vector<Moments> labels(parts.size());
    read(options, [&](const Batch& batch) {
      context_.team.run([&](Share share) {
        const Range ours = share.of(std::ssize(tallies));
        for (Tally& tally : std::span(tallies).subspan(ours.begin, ours.size())) {
          tally.add(raw_values(options.schema, batch, *tally.feature));
        }
      });
      const std::span<const float> values = batch.labels();
      for (size_t i = 0; i < values.size(); ++i) {
        if (values[i] != kUnknownLabel) labels[i % parts.size()].add(values[i]);
      }
    });
    for (const Tally& tally : tallies) tally.conclude();
    for (size_t i = 0; i < parts.size(); ++i) conclude_label(parts[i], labels[i].scaling());
  }

  std::map<std::string, int64_t> count_words(const Feature& target) const {
    LoaderOptions options = raw_rows();
    options.keep = {target.column};
    std::map<std::string, int64_t> counts;
    read(options, [&](const Batch& batch) {
      Encoder::Scratch scratch;
      for (const std::string& text : std::span(batch.kept).first(batch.rows)) {
        const Cell cell{text};
        for (const std::string_view word : words_of(cell, scratch)) ++counts[std::string(word)];
      }
    });
    return counts;
  }

  /// An earlier model's words stay, since its weights go by their numbers.
  static void adopt_words(const Feature& earlier, Feature& target) {
    const std::set known(earlier.words.begin(), earlier.words.end());
    std::erase_if(target.words, [&](const std::string& word) { return known.contains(word); });
    if (!target.words.empty()) {
      log::warn(
          "the model to start from lacks {} words of the label, which can never be predicted: {}",
          target.words.size(), list_names(target.words));
    }
    target.words = earlier.words;
  }

  void fit_target(const FeatureSet* earlier) {
    Feature& target = set_.features.back();
    for (const std::string& text : target.parts) {
      target.width = std::ranges::find(set_.features, text, &Feature::name)->width;
    }
    const std::map<std::string, int64_t> counts = count_words(target);
    for (const auto& [word, count] : counts) {
      if (count >= target.least_count) target.words.push_back(word);
    }
    if (target.words.empty()) {
      fail("no word of the label {} occurs {} times in training", quote(target.name),
           target.least_count);
    }
    std::ranges::stable_sort(target.words, std::greater(),
                             [&](const std::string& word) { return counts.at(word); });
    if (earlier != nullptr && earlier->label.task == label_.task) {
      adopt_words(earlier->features.back(), target);
    }
  }

  Context& context_;
  const TrainJob& job_;
  FeatureSet set_;
  Label& label_;
  std::set<const Label*> scaled_labels_;  // By an earlier model.
};

}  // namespace

Model fit_model(Context& context, const TrainJob& job, const Model* earlier) {
  if (job.data.reader.format == kImageFormat) {
    Model model = job.model;
    name_classes(job.data.files(context.file_system), model.schema);
    return model;
  }
  if (!job.model.schema.features) return fit_catalogue(context, job, job.model, earlier);
  const bool adopts = earlier != nullptr && earlier->schema.features;
  Model model =
      job.build_model(Fitter(context, job).fit(adopts ? &earlier->schema.feature_set() : nullptr));
  return fit_catalogue(context, job, std::move(model), earlier);
}

}  // namespace scull
