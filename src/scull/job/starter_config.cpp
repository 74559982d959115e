#include "scull/job/starter_config.h"

#include <algorithm>
#include <bit>
#include <filesystem>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/data/cell_values.h"
#include "scull/data/column_guess.h"
#include "scull/job/data_config.h"
#include "scull/job/feature_config.h"
#include "scull/job/keys.h"
#include "scull/job/remote_config.h"

namespace scull {
namespace {

/// A user's text as one YAML scalar, bare only where no reader could take it for anything else.
std::string scalar(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto is_plain = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; };
  const std::string word = to_lower(text);
  if (!text.empty() && is_letter(text[0]) && std::ranges::all_of(text, is_plain) &&
      !truth_of(text) && word != "null" && word != "on" && word != "off") {
    return std::string(text);
  }
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    const bool is_control = (c >= 0 && c < ' ') || c == '\x7f';
    quoted += c == '\t' ? "\\t" : is_control ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  }
  return quoted + '"';
}

std::string scalars(const std::vector<std::string>& texts) {
  std::vector<std::string> all;
  all.reserve(texts.size());
  for (const std::string& text : texts) all.push_back(scalar(text));
  return "[" + join(all) + "]";
}

std::string feature_item(const ColumnGuess& guess, const Feature& feature) {
  std::string item = fmt::format("{{name: {}, type: {}", scalar(feature.name),
                                 kFeatureTypeNames[static_cast<size_t>(feature.type)]);
  if (!feature.separator.empty()) item += ", separator: " + scalar(feature.separator);
  if (feature.weighted) item += ", weighted: true";
  if (feature.pooling != Feature::Pooling::kMean) {
    item += fmt::format(", pooling: {}", kPoolingNames[static_cast<size_t>(feature.pooling)]);
  }
  if (feature.is_list() && feature.width > 0) item += fmt::format(", max_len: {}", feature.width);
  if (feature.standardise) item += ", transform: standardise";
  if (feature.buckets > 0) item += fmt::format(", buckets: {}", feature.buckets);
  if (guess.min_count > 1) item += fmt::format(", min_count: {}", guess.min_count);
  return item + "}";
}

bool mentions(const std::string& name, std::initializer_list<std::string_view> words) {
  const std::string lower = to_lower(name);
  return std::ranges::any_of(
      words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

/// Two or more features as the user's and the item's, neither empty: by what their names suggest,
/// and failing that in halves.
std::array<std::vector<std::string>, 2> guess_sides(const std::vector<std::string>& names) {
  const auto is_users = [](const std::string& name) {
    return mentions(name, {"user", "customer", "query", "hist", "pref", "sex", "gender"});
  };
  const auto is_items = [&](const std::string& name) {
    return !is_users(name) && mentions(name, {"item", "product", "movie", "doc", "title", "genre",
                                              "categor", "brand", "price", "attention"});
  };
  const bool knows_items = std::ranges::any_of(names, is_items);
  std::array<std::vector<std::string>, 2> sides;
  for (const std::string& name : names) {
    sides[(knows_items ? is_items(name) : !is_users(name)) ? 1 : 0].push_back(name);
  }
  if (!sides[0].empty() && !sides[1].empty()) return sides;
  const auto middle = names.begin() + std::ssize(names) / 2;
  return {std::vector(names.begin(), middle), std::vector(middle, names.end())};
}

class Writer {
 public:
  Writer(const StarterRequest& request, const ModelDefinition& model, const ColumnOptions& options,
         const ColumnSample& sample, const LabelGuess& label, int64_t max_bad_rows)
      : request_(request),
        model_(model),
        options_(options),
        sample_(sample),
        label_(label),
        guesses_(guess_columns(sample, label)),
        rows_(std::ssize(sample.label.rows)),
        max_bad_rows_(max_bad_rows) {}

  StarterConfig write() && {
    config_.label = label_.label.column;
    config_.task = kTaskNames[static_cast<size_t>(label_.label.task)];
    line(fmt::format(
        "# Written by `scull init` from {} {} rows. The types are guesses, so look them over.",
        sample_.is_whole ? "all" : "the first", rows_));
    line(
        "# `scull check -m` with this file shows how rows are read, and `scull keys` lists every "
        "key.");
    line(fmt::format("model: {}\n\ndata:", model_.name));
    write_reading();
    write_label();
    write_features();
    write_runner();
    write_hyper_parameters();
    return std::move(config_);
  }

 private:
  void line(std::string_view text, std::string_view comment = "") {
    config_.text +=
        comment.empty() ? std::string(text) : fmt::format("{:<44}  # {}", text, comment);
    config_.text += '\n';
  }

  void write_reading() {
    const FileLayout& layout = sample_.layout;
    line("  format: " + sample_.format);
    if (sample_.format == "csv") {
      line("  separator: " + scalar(layout.delimiting.separator));
      line(fmt::format("  header: {}", layout.has_header));
      if (options_.names || !layout.has_header) line("  columns: " + scalars(layout.columns));
      const std::string& separator = layout.delimiting.separator;
      if (options_.quotes || (separator == "\t" && layout.delimiting.quotes)) {
        line(fmt::format("  quotes: {}", layout.delimiting.quotes));
      }
      if (options_.decimal || layout.decimal == ',' ||
          (layout.decimal == '.' && separator == ";")) {
        line("  decimal: " + scalar(std::string(1, layout.decimal)));
      }
    }
    if (const std::string encoding = options_.encoding.value_or(sample_.encoding);
        !encoding.empty()) {
      line("  encoding: " + scalar(encoding), "of files that are not Unicode");
    }

    std::vector<std::string> marks = options_.missing.value_or(usual_missing_marks());
    const size_t known = marks.size();
    for (const ColumnGuess& guess : guesses_) {
      for (const std::string& mark : guess.missing_marks) {
        if (std::ranges::count(marks, mark) > 0) continue;
        log::warn("{} stands among numbers, and is taken for a missing value", quote(mark));
        marks.push_back(mark);
      }
    }
    if (options_.missing || marks.size() > known) line("  missing: " + scalars(marks));
  }

  void write_label() {
    const Label& label = label_.label;
    line("  label: " + scalar(label.column));
    line("  task: " + config_.task, label_.reason);
    if (label.positive.empty()) return;
    line("  positive: " + scalar(label.positive), "the score is the probability of this label");
    line("  negative: " + scalar(label.negative));
  }

  void write_features() {
    line("  features:");
    std::vector<std::string> notes;
    for (size_t column = 0; column < guesses_.size(); ++column) {
      const ColumnGuess& guess = guesses_[column];
      const std::string& name = sample_.columns[column].name;
      if (guess.feature) {
        line("    - " + feature_item(guess, *guess.feature), guess.reason);
        config_.features.push_back(name);
      } else if (!guess.reason.empty()) {
        notes.push_back(fmt::format("{} is left out, since {}", quote(name), guess.reason));
        config_.left_out.push_back(name);
      }
    }
    for (const std::string& note : notes) line("    # " + note + ".");
    if (!request_.needs_features) return;
    if (config_.features.empty()) {
      fail("{}: no column besides the label can serve as a feature{}{}", request_.data,
           notes.empty() ? "" : ": ", join(notes, "; "));
    }
    if (config_.features.size() > kMostFeatures) {
      fail("{} has {} columns that could be features, and the limit is {}", request_.data,
           config_.features.size(), kMostFeatures);
    }
  }

  std::string data_path() const {
    const std::filesystem::path given = request_.data;
    if (given.is_absolute() || is_url(request_.data) || request_.out == kStandardStream)
      return given;
    // The last part stays as it was given, since it may be a link or a glob.
    const auto folder = std::filesystem::path(canonical_path(parent_path(request_.data)));
    return (folder / given.filename())
        .lexically_proximate(canonical_path(parent_path(request_.out)));
  }

  /// A handful of rows has none to spare.
  bool validates() const { return rows_ >= 30; }

  void write_runner() {
    // A small file needs small batches to get enough steps into an epoch.
    const int64_t batch =
        std::clamp<int64_t>(std::bit_floor(static_cast<uint64_t>(rows_ / 100)), 16, 512);
    line("\nrunner:");
    line("  train_data_dir: " + scalar(data_path()),
         "a relative path starts at this file's folder");
    line("  # test_data_dir: test.csv", "`scull run` then scores it");
    line(fmt::format("  train_batch_size: {}\n  epochs: 100", batch));
    if (validates()) {
      line(rows_ < 2000 ? "  valid_fraction: 0.2" : "  valid_fraction: 0.1",
           "held out at random; or give valid_data_dir");
      line("  # valid_time_column: time", "holds the latest rows out instead");
      line("  early_stopping: 3", "epochs in a row without a gain");
    }
    line("  model_save_path: output", "relative to the working directory");
    line("  keep_checkpoints: 1", "besides the best");
    const int64_t unlabelled = sample_.label.missing;
    if (const int64_t most = std::max(max_bad_rows_, sample_.bad_rows + unlabelled); most > 0) {
      line(fmt::format("  max_bad_rows: {}", most), max_bad_rows_ > 0
                                                        ? "so many bad rows may be skipped"
                                                        : "rows without a label are skipped");
    }
    if (unlabelled > 0) {
      const std::set<std::string>& marks = sample_.label.missing_marks;
      log::warn("{} rows have {} for a label, which counts as missing, and training will skip them",
                unlabelled, list_names({marks.begin(), marks.end()}));
    }
  }

  bool has_key(std::string_view name) const {
    return std::ranges::count(model_.keys, "hyper_parameters." + std::string(name), &Key::name) > 0;
  }

  void write_hyper_parameters() {
    const bool is_deep = has_key("fc_sizes") || has_key("layer_sizes_dnn");
    line("\nhyper_parameters:\n  optimizer:\n    class: Adam");
    line(is_deep ? "    learning_rate: 0.002" : "    learning_rate: 0.005");
    if (validates())
      line("    plateau_factor: 0.3", "times the rate, after an epoch without a gain");
    // The penalty updates every row at every step, which only small tables can afford.
    int64_t ids = 0;
    for (const ColumnGuess& guess : guesses_) ids += guess.distinct_ids;
    if (ids <= (sample_.is_whole ? 150'000 : 20'000)) {
      line("    table_l2: 0.00002", "slows each step down once there are millions of ids");
    }
    if (has_key("sparse_feature_dim"))
      line("  sparse_feature_dim: 16", "the width of an id's vector");
    for (const char* key : {"fc_sizes", "layer_sizes_dnn"}) {
      if (has_key(key)) line(fmt::format("  {}: [128, 64]", key));
    }
    if (has_key("user_features")) write_sides();
  }

  void write_sides() {
    if (label_.label.task != Task::kBinary || config_.features.size() < 2) {
      fail(
          "{}: {} needs a binary label and a feature for each side, and this has a {} label and {} "
          "features",
          request_.data, model_.name, config_.task, config_.features.size());
    }
    const auto [user, item] = guess_sides(config_.features);
    line("  # The sides are guessed from the columns' names and order, so look them over.");
    line("  user_features: " + scalars(user));
    line("  item_features: " + scalars(item));
  }

  const StarterRequest& request_;
  const ModelDefinition& model_;
  const ColumnOptions& options_;
  const ColumnSample& sample_;
  const LabelGuess& label_;
  std::vector<ColumnGuess> guesses_;
  int64_t rows_;
  int64_t max_bad_rows_;
  StarterConfig config_;
};

/// Among words such as Mild and Severe, it is one more.
bool has_class_named_none(const SampledColumn& label) {
  return label.missing_marks.contains("None") &&
         std::ranges::none_of(label.texts, [](const std::string& text) {
           return read_number(text, '.').has_value();
         });
}

Settings read_overrides(const std::vector<std::string>& overrides) {
  ConfigNode root;
  for (const std::string& assignment : overrides) apply_override(root, assignment);
  Settings settings(root, common_keys());
  for (const ConfigNode& node : flatten(root)) {
    if (is_starter_key(node.key) || node.key == "runner.threads") continue;
    log::warn("{} has no effect on init. Put it into the config afterwards", quote(node.key));
  }
  return settings;
}

}  // namespace

bool is_starter_key(std::string_view name) {
  return is_reading_key(name) || is_remote_key(name) || name == "data.task" ||
         name == "runner.max_bad_rows";
}

StarterConfig make_starter_config(FileSystem& file_system, const StarterRequest& request) {
  const ModelDefinition* model = Registry<ModelDefinition>::find(to_lower(request.model));
  if (model == nullptr) {
    fail("--model is {}, and must be one of {}", quote(request.model),
         join(Registry<ModelDefinition>::names()));
  }
  if (!model->takes_features) {
    fail("--model is {}, which reads no columns of your own", model->name);
  }
  if (model->predicts_sequences) {
    fail("--model is {}, whose label is a sequence. docs/classic.md has a config to start from",
         model->name);
  }
  const auto has_key = [&](std::string_view name) {
    return std::ranges::count(model->keys, name, &Key::name) > 0;
  };
  if (has_key("hyper_parameters.item_feature")) {
    fail("--model is {}, which learns without a label. docs/recall.md has a config to start from",
         model->name);
  }
  if (has_key("hyper_parameters.item_emb_size")) {
    log::warn(
        "{} needs a history, which init cannot tell. Before training, give that feature `type: "
        "sequence` and `table:` with the name of the item's feature",
        model->name);
  }
  const Settings settings = read_overrides(request.overrides);
  use_remote_overrides(request.overrides);
  ColumnOptions options = read_column_options(settings);
  const std::vector<DataFile> files = find_data_files(file_system, request.data);
  for (const DataFile& file : files) {
    if (file.info.kind == FileInfo::Kind::kFile) continue;
    fail("{} is a stream, and training needs files that it can read again", file.path);
  }
  const std::string format =
      settings.has("data.format") ? settings.text("data.format") : guess_format(file_system, files);
  const int64_t max_bad_rows = settings.integer("runner.max_bad_rows");
  ColumnSample sample =
      sample_columns(file_system, files, format, options, request.label, max_bad_rows);
  if (!options.missing && has_class_named_none(sample.label)) {
    std::erase(options.missing.emplace(usual_missing_marks()), "None");
    sample = sample_columns(file_system, files, format, options, request.label, max_bad_rows);
  }
  const std::optional<Task> task =
      settings.given("data.task") ? std::optional(read_task(settings)) : std::nullopt;
  const LabelGuess label = guess_label(sample.label, sample.layout.decimal, task);
  return Writer(request, *model, options, sample, label, max_bad_rows).write();
}

}  // namespace scull
