#include "scull/job/scoring_options.h"

#include <algorithm>
#include <array>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/job/data_config.h"
#include "scull/job/job_reader.h"
#include "scull/job/keys.h"
#include "scull/job/labels_config.h"
#include "scull/job/reader_config.h"
#include "scull/job/recall_config.h"
#include "scull/job/remote_config.h"
#include "scull/job/runtime_config.h"

namespace scull {

ScoringOptions scoring_options(const std::string& data_path,
                               const std::vector<std::string>& overrides,
                               const NamedReader& reader) {
  constexpr std::array<std::string_view, 12> kRelevant{
      "data.group",          "runner.metrics_by",     "data.hash",
      "data.hash_buckets",   "runner.device",         "runner.infer_batch_size",
      "runner.max_bad_rows", "runner.print_interval", "runner.precision",
      "runner.threads",      "runner.selected_gpus",  kLabelsFileKey};
  ConfigNode root;
  for (const std::string& assignment : overrides) apply_override(root, assignment);
  const Settings settings(root, common_keys());
  for (const ConfigNode& node : flatten(root)) {
    if (std::ranges::count(ranking_keys(), node.key, &Key::name) > 0) continue;
    if (is_reading_key(node.key) || is_loader_key(node.key) || is_remote_key(node.key) ||
        std::ranges::count(kRelevant, node.key) > 0)
      continue;
    log::warn("{} has no effect on a saved model", quote(node.key));
  }
  DataPass data =
      read_pass(settings, data_path, reader_from_data_keys(settings), "runner.infer_batch_size");
  use_named_reader(any_file_system(), settings, reader.path, reader.model, data.reader);
  data.labels_path = read_labels_path(settings, nullptr);
  return {read_runtime(settings), std::move(data)};
}

}  // namespace scull
