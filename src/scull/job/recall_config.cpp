#include "scull/job/recall_config.h"

#include <algorithm>

#include "scull/data/retrieval.h"
#include "scull/job/data_config.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {
namespace {

constexpr std::string_view kCutoffs = "runner.top_k";
constexpr std::string_view kNegatives = "runner.ranking_negatives";
constexpr std::string_view kAllItems = "runner.rank_all_items";
constexpr std::string_view kExclusion = "runner.exclude_history";

/// Whether the key has an effect for this model, and a value.
bool is_set(const Settings& settings, const std::string& key, Key::Role role) {
  return has_role(settings, key, role) && settings.has(key);
}

/// The key of a dictionary in either dialect, and its path; both empty if there is none.
std::pair<std::string, std::string> dictionary(const Settings& settings, const ConfigFolder& folder,
                                               std::string_view name) {
  for (const char* section : {"runner", "dataset"}) {
    const std::string key = fmt::format("{}.{}", section, name);
    if (is_set(settings, key, Key::Role::kOperational))
      return {key, folder.file_path(settings, key)};
  }
  return {};
}

}  // namespace

std::vector<Key> ranking_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  return {
      {kCutoffs, Key::Type::kIntegers, kOperational, "", 1, 1e9, "",
       "The lengths of the top lists in the [ranking metrics](recall.md#metrics); the model's own "
       "if not given. With `data.group`, any model with a binary label then ranks each group."},
      integer(kNegatives, kOperational, "99", {0, 1e6},
              "The sampled ranking metrics rank an item among this many random ones. 0 leaves them "
              "out."),
      flag(kAllItems, kOperational, "true", "Also rank it among all items."),
      flag(kExclusion, kOperational, "false", "Leave the row's history out of all items."),
  };
}

RankingOptions read_ranking(const Settings& settings) {
  RankingOptions options;
  if (settings.has(kCutoffs)) options.cutoffs = settings.integers(kCutoffs);
  options.negatives = settings.integer(kNegatives);
  options.has_all_items = settings.flag(kAllItems);
  options.excludes_history = settings.flag(kExclusion);
  return options;
}

std::optional<std::string> recall_format(std::string_view module, std::string_view model) {
  if (model == "ncf" || model == "mind") return std::string(model);
  if (model == "gru4rec" || model == "sasrec") return "item-seq";
  if (model == "youtube_dnn") return "youtube";
  if (model != "word2vec") return std::nullopt;
  const bool scores = module == "word2vec_infer_reader" || module == "w2v_evaluate_reader";
  return std::string(scores ? kAnalogyFormat : kCorpusFormat);
}

void read_example_options(const Settings& settings, DataPass& pass) {
  const std::string window = "hyper_parameters.window_size";
  const std::string batches = "runner.batches_per_epoch";
  if (pass.reader.format == kCorpusFormat && is_set(settings, window, Key::Role::kShapesWeights)) {
    const bool is_18 = settings.text(kFormKey) == "1.8";
    pass.reader.examples.emplace().window = settings.integer(window) + (is_18 ? 1 : 0);
  }
  if (pass.reader.format == "mind" && is_set(settings, batches, Key::Role::kShapesWeights)) {
    pass.reader.examples.emplace().rows_per_epoch = settings.integer(batches) * pass.batch_size;
  }
}

void read_words_path(const Settings& settings, const ConfigFolder& folder, DataPass& pass) {
  if (pass.reader.format != kAnalogyFormat) return;
  pass.reader.examples.emplace().words_path =
      dictionary(settings, folder, "word_id_dict_path").second;
}

void attach_word_counts(Settings& settings, const ConfigFolder& folder) {
  if (has_features(settings)) return;
  const auto [key, path] = dictionary(settings, folder, "word_count_dict_path");
  if (!key.empty()) settings.attach(key, {path, folder.file_system().read_all(path)});
}

void hold_out_last_items(const Settings& settings, TrainJob& job) {
  ValidationData& validation = job.validation_data;
  if (job.data.reader.format == "mind" && validation.fraction > 0) {
    fail("{} would hold out draws that training repeats. Give runner.valid_data_dir other users",
         settings.where("runner.valid_fraction"));
  }
  if (job.data.reader.format != kLeaveOneOutFormat) return;
  if (validation.exists()) {
    fail("{} is {}, which validates on each user's last item but one. Remove runner.{}",
         settings.where("data.format"), kLeaveOneOutFormat,
         validation.path.empty() ? "valid_fraction" : "valid_data_dir");
  }
  validation.is_cut_in_time = true;
}

}  // namespace scull
