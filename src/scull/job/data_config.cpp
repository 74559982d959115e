#include "scull/job/data_config.h"

#include <algorithm>
#include <set>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/cell_values.h"
#include "scull/data/column_format.h"
#include "scull/data/delimited.h"
#include "scull/data/label_encoder.h"
#include "scull/data/text_stream.h"
#include "scull/job/feature_config.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"
#include "scull/job/reader_config.h"
#include "scull/job/task_config.h"
#include "scull/models/slot_keys.h"

namespace scull {
namespace {

constexpr std::string_view kFeatures = "data.features";
constexpr std::string_view kLabelMinCount = "data.label_min_count";
constexpr std::string_view kFiles = "runner.valid_data_dir";
constexpr std::string_view kFraction = "runner.valid_fraction";
constexpr std::string_view kTimeColumn = "runner.valid_time_column";
constexpr std::string_view kFrom = "runner.valid_from";

std::string format_of(const Settings& settings) { return settings.text_or_empty("data.format"); }

void allow(const Settings& settings, bool is_allowed, std::string_view key, std::string_view need) {
  if (settings.given(key) && !is_allowed) fail("{} needs {}", settings.where(key), need);
}

void read_classes(const Settings& settings, Label& label) {
  const bool is_binary = label.task == Task::kBinary;
  for (const char* key : {"data.positive", "data.negative", "data.negative_sampling"}) {
    allow(settings, is_binary, key, "data.task: binary");
  }
  allow(settings, settings.has("data.positive"), "data.negative", "data.positive");
  allow(settings, label.task == Task::kMulticlass, "data.classes", "data.task: multiclass");
  label.positive = settings.text_or_empty("data.positive");
  label.negative = settings.text_or_empty("data.negative");
  if (!label.negative.empty() && plain_class(label.negative) == plain_class(label.positive)) {
    fail("{} is the same as data.positive", settings.where("data.negative"));
  }
  if (!settings.has("data.classes")) return;
  label.classes = settings.texts("data.classes");
  std::set<std::string> distinct;
  for (const std::string& name : label.classes) distinct.insert(plain_class(name));
  if (distinct.size() != label.classes.size() || distinct.size() < 2 ||
      distinct.size() > kMostClasses) {
    fail("{} must list from 2 to {} different classes", settings.where("data.classes"),
         kMostClasses);
  }
}

bool learns_from_matches_alone(const Settings& settings) {
  const std::map<std::string, std::string> keys = settings.resolved(Key::Role::kShapesWeights);
  const auto loss = keys.find("hyper_parameters.loss");
  return keys.contains("hyper_parameters.item_feature") ||
         (loss != keys.end() && loss->second == "in_batch_softmax");
}

Label read_several_labels(const Settings& settings, const ConfigNode& list) {
  for (const char* key : {"data.label", "data.task", "data.positive", "data.negative",
                          "data.classes", "data.negative_sampling"}) {
    if (!settings.given(key)) continue;
    fail("{} is for a single label, and does not go with {}", settings.where(key), kTasksKey);
  }
  Label label;
  label.task = Task::kMultitask;
  label.tasks = read_tasks(list);
  return label;
}

Label read_single_label(const Settings& settings) {
  Label label{.column = settings.text_or_empty("data.label")};
  if (label.column.empty() && format_of(settings).starts_with("lib")) label.column = "label";
  if (label.column.empty() && !learns_from_matches_alone(settings)) {
    fail("{} needs data.label, the column to predict", settings.where(kFeatures));
  }
  for (const char* key : {"data.positive", "data.negative_sampling"}) {
    allow(settings, !label.column.empty(), key, "data.label");
  }
  label.task = read_task(settings);
  read_classes(settings, label);
  return label;
}

Label read_label(const Settings& settings) {
  const ConfigNode* list = settings.node(kTasksKey);
  Label label =
      list != nullptr ? read_several_labels(settings, *list) : read_single_label(settings);
  label.weight_column = settings.text_or_empty("data.weight");
  label.negative_sampling = settings.real("data.negative_sampling");
  if (settings.has(kFiles)) return label;
  label.time_column = settings.text_or_empty(kTimeColumn);
  if (settings.has(kFrom)) {
    label.held_out_from = read_time(trim(settings.text(kFrom)));
    if (!label.held_out_from) {
      fail("{} must be a number or a time like 2024-05-31 18:30:00, but is {}",
           settings.where(kFrom), quote(settings.text(kFrom)));
    }
  }
  return label;
}

/// Each pair of a line is a field, as factorisation machines read these formats.
ConfigNode all_pairs_as_fields() {
  return parse_yaml("[{name: features, type: ids, weighted: true, pooling: none}]", "default");
}

/// The label becomes the last feature, since the model reads it even to score a row.
void add_target(const Settings& settings, FeatureSet& set) {
  Feature target{.name = std::exchange(set.label.column, ""),
                 .type = Feature::Type::kTarget,
                 .width = 0,
                 .separator = " ",
                 .least_count = settings.integer(kLabelMinCount)};
  target.column = target.name;
  if (std::ranges::count(set.features, target.name, &Feature::name) > 0) {
    fail("{} is also the name of a feature", settings.where("data.label"));
  }
  const auto words = std::ranges::find(set.features, Feature::Type::kSequence, &Feature::type);
  if (words == set.features.end()) {
    fail("{} needs a feature of the type sequence", settings.where("data.task"));
  }
  if (set.label.task == Task::kTags) {
    target.parts = {words->name};
    target.has_max_len = words->has_max_len;
  }
  target.width = words->width;
  set.features.push_back(std::move(target));
}

void read_validation(const Settings& settings, const ConfigFolder& folder, ValidationData& data) {
  if (settings.has(kFiles)) {
    data.path = folder.data_path(settings, kFiles);
    if (settings.real(kFraction) == 0 && !settings.has(kTimeColumn)) return;
    log::warn("{} is given, so no training rows are held out", settings.where(kFiles));
    return;
  }
  data.fraction = settings.real(kFraction);
  data.is_cut_in_time = settings.has(kTimeColumn);
  allow(settings, data.is_cut_in_time, kFrom, kTimeColumn);
  allow(settings, settings.has(kFrom) != (data.fraction > 0), kTimeColumn,
        "either runner.valid_from or runner.valid_fraction");
}

}  // namespace

std::vector<Key> data_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  return {
      {.name = kFeatures,
       .role = kOperational,
       .help =
           "The list of [features](#features). With it the model reads a user's own columns, and "
           "`data.format` is `csv` if not given."},
      text("data.label", kShapesWeights, "",
           "The column to predict, by its name or its number from 1. [In-batch "
           "softmax](matching.md#in-batch-softmax) can do without."),
      {.name = kTasksKey,
       .help = "In its place, a list of [labels](#labels) to predict at once. See [Several "
               "tasks](multitask.md)."},
      choice("data.task", kShapesWeights, "binary", "binary multiclass regression sequence tags",
             "What kind of thing the label is. The last two are [words with blanks between "
             "them](classic.md#sequences-as-labels)."),
      integer(kLabelMinCount, kShapesWeights, "1", {1, 1e9},
              "The words of such a label that occur less often in training count as one."),
      text("data.positive", kShapesWeights, "",
           "The label that counts as 1. Not needed for 0 and 1, -1 and 1, yes and no, true and "
           "false, or probabilities."),
      text("data.negative", kShapesWeights, "",
           "The label that counts as 0. If not given, all but `positive` do."),
      texts("data.classes", kShapesWeights,
            "The classes, in the order of their scores. If not given, those of the training files, "
            "sorted."),
      text("data.weight", kShapesWeights, "",
           "A column with each row's weight in the loss and the metrics."),
      real("data.negative_sampling", kShapesWeights, "1", {1e-6, 1},
           "Each epoch trains on this share of the rows whose label is 0. Scores are corrected for "
           "it."),
      text("data.separator", kShapesWeights, "",
           "Between a CSV file's cells; `tab` and `space` may be spelt out. Where it is not given "
           "or does not fit a file, it is found out."),
      flag("data.header", kShapesWeights, "",
           "Whether a line names the columns; true unless `columns` is given."),
      texts("data.columns", kShapesWeights,
            "Names for the columns of a file without a header, or in place of its header's."),
      flag("data.quotes", kShapesWeights, "",
           "Whether cells may stand in double quotes. If not given they may, but with tabs or `::` "
           "only where the first rows show it."),
      choice("data.decimal", kShapesWeights, "", ". ,",
             "The decimal mark, for a file whose first rows do not show it."),
      text("data.encoding", kShapesWeights, "",
           "The encoding of files that are not Unicode, as `iconv -l` names it. If not given, "
           "GB18030 and Latin-1 are told apart."),
      texts("data.missing", kShapesWeights,
            "The cells that stand for no value, in place of `NA`, `?` and the other "
            "[usual ones](features.md#missing-and-unseen-values). An empty cell always does."),
      text(kFiles, kOperational, "", "A file, folder or glob to validate on after each epoch."),
      real(kFraction, kShapesWeights, "0", {0, 0.99},
           "Without those files, hold this share of the training rows out to validate on, at "
           "random."),
      text(kTimeColumn, kShapesWeights, "",
           "Hold out the latest rows by this column instead: `valid_fraction` of them, or those "
           "from `valid_from` on."),
      text(kFrom, kShapesWeights, "",
           "The first time that is held out: a number, or a date or time in ISO form."),
      flag("runner.shuffle", kShapesWeights, "",
           "Shuffle the training rows anew in each epoch; true with `data.features` or images, and "
           "else false."),
      integer(
          "runner.shuffle_window", kShapesWeights, "", {1, 1e9},
          "Rows are shuffled within runs of this many, which are held in memory. If not given, as "
          "many as fit 256 MB, up to four million."),
      text("runner.cache_dir", kOperational, "",
           "A folder, relative to the working directory, in which to keep encoded rows for later "
           "epochs and runs."),
  };
}

bool is_reading_key(std::string_view name) {
  constexpr std::array kNames{"data.format", "data.separator", "data.header",   "data.columns",
                              "data.quotes", "data.decimal",   "data.encoding", "data.missing"};
  return std::ranges::count(kNames, name) > 0 || name == kSparseSlotsKey ||
         name == kDenseSlotsKey || name == kSlotPaddingKey;
}

Task read_task(const Settings& settings) {
  return static_cast<Task>(std::ranges::find(kTaskNames, settings.text("data.task")) -
                           kTaskNames.begin());
}

ColumnOptions read_column_options(const Settings& settings) {
  ColumnOptions options;
  if (settings.has("data.separator")) {
    options.separator = plain_separator(settings.text("data.separator"));
    if (options.separator->find_first_of("\"\r\n") != std::string::npos) {
      fail("{} cannot hold a quote or a line break", settings.where("data.separator"));
    }
  }
  if (settings.has("data.header")) options.header = settings.flag("data.header");
  if (settings.has("data.columns")) {
    options.names = settings.texts("data.columns");
    if (options.names->empty() || options.names->size() > kMostColumns) {
      fail("{} must name from 1 to {} columns", settings.where("data.columns"), kMostColumns);
    }
  }
  if (settings.has("data.quotes")) options.quotes = settings.flag("data.quotes");
  if (settings.has("data.decimal")) options.decimal = settings.text("data.decimal");
  if (settings.has("data.encoding")) {
    options.encoding = plain_encoding(settings.text("data.encoding"));
    if (!options.encoding) {
      fail("{} is {}, which this machine does not know. `iconv -l` lists those that it does",
           settings.where("data.encoding"), quote(settings.text("data.encoding")));
    }
  }
  if (settings.has("data.missing")) options.missing = settings.texts("data.missing");
  return options;
}

ReaderChoice reader_from_data_keys(const Settings& settings) {
  ReaderChoice choice;
  if (settings.has("data.format")) {
    const std::string& format = settings.text("data.format");
    choice.format = format.ends_with("-slot") ? "slot" : format;
  }
  if (settings.has("data.hash")) choice.hash = settings.text("data.hash");
  if (settings.has("data.hash_buckets"))
    choice.hash_buckets = settings.integer("data.hash_buckets");
  choice.columns = read_column_options(settings);
  choice.slots = read_declared_slots(settings);
  choice.loader = read_loader_choice(settings);
  return choice;
}

bool has_features(const Settings& settings) {
  return settings.node(kFeatures) != nullptr || format_of(settings).starts_with("lib");
}

std::optional<FeatureSet> read_feature_set(const Settings& settings, const ConfigFolder& folder) {
  if (!has_features(settings)) {
    constexpr std::string_view kNeed = "data.features, which `scull init` writes for a file";
    for (const Key& key : data_keys()) {
      const bool is_for_columns = key.name.starts_with("data.") || key.name == kTimeColumn;
      allow(settings, !is_for_columns || key.type == Key::Type::kFlag || key.name == kFeatures,
            key.name, kNeed);
    }
    const std::string format = format_of(settings);
    const bool has_only_columns =
        format == kTableFormat || (Registry<ColumnFormat>::find(format) != nullptr &&
                                   Registry<Format>::find(format) == nullptr);
    allow(settings, !has_only_columns, "data.format", kNeed);
    return std::nullopt;
  }
  FeatureSet set{.label = read_label(settings)};
  const ConfigNode* list = settings.node(kFeatures);
  read_features(list != nullptr ? *list : all_pairs_as_fields(), folder, set);
  const bool has_target = predicts_sequence(set.label.task);
  allow(settings, has_target, kLabelMinCount, "data.task: sequence or tags");
  if (has_target) add_target(settings, set);
  return set;
}

void read_row_choices(const Settings& settings, const ConfigFolder& folder, TrainJob& job) {
  read_validation(settings, folder, job.validation_data);
  job.shuffles = settings.has("runner.shuffle")
                     ? settings.flag("runner.shuffle")
                     : has_features(settings) || settings.has("runner.shuffle_window") ||
                           job.data.reader.format == kImageFormat;
  if (settings.has("runner.shuffle_window"))
    job.shuffle_window = settings.integer("runner.shuffle_window");
  job.cache_folder = local_path(settings, "runner.cache_dir");

  const ValidationData& validation = job.validation_data;
  job.identity[std::string(kFraction)] = to_string(Setting(validation.fraction));
  if (!validation.is_cut_in_time) job.identity[std::string(kTimeColumn)] = "unset";
  job.identity["runner.shuffle"] = job.shuffles ? "true" : "false";
  job.default_identity["runner.shuffle"] = "false";
  job.default_identity[std::string(kFeatures)] = "unset";
  std::vector<std::string> names;
  if (const std::optional<FeatureSet>& set = job.model.schema.features) {
    const std::vector<Label>& tasks = set->label.tasks;
    if (!tasks.empty()) job.identity[std::string(kTasksKey)] = describe_tasks(tasks);
    for (const Feature& feature : set->features) {
      names.push_back(feature.name);
      job.identity["data.features." + feature.name] = describe(feature, *set);
    }
  }
  job.identity[std::string(kFeatures)] = names.empty() ? "unset" : "[" + join(names) + "]";
}

}  // namespace scull
