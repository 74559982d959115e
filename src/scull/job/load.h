#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/base/file_system.h"
#include "scull/config/tree.h"
#include "scull/job/job.h"
#include "scull/job/stock_files.h"

namespace scull {

struct JobRequest {
  /// A file, or a name such as `paddlerec.models.rank.dnn`.
  std::string config_path;
  /// Each is `key=value`.
  std::vector<std::string> overrides;
  bool train = true;
  /// Together with `train`, only as far as the config asks for scoring.
  bool infer = true;
  /// For a command that only looks at a job and saves nothing. Where the runners only score, their
  /// phases then stand for training.
  bool is_trial = false;
  /// The config, if it is in no file. `config_path` then only names it in messages.
  std::optional<std::string> config_text;
  /// For one job with nothing but a blueprint. The config then need name no data.
  bool wants_blueprint = false;
};

/// The config as it is written, without the overrides.
ConfigNode read_config(FileSystem& file_system, const JobRequest& request);

/// With the config's text, so that a pipe need be read only once.
JobRequest with_config_text(FileSystem& file_system, JobRequest request);

/// Reads and checks a config of either dialect, and logs its warnings. No data is read. There is at
/// least one job, and they are to be run in this order.
std::vector<Job> load_jobs(FileSystem& file_system, const JobRequest& request,
                           const StockFiles& stock = StockFiles::built_in());

/// The first of those.
Job load_job(FileSystem& file_system, const JobRequest& request,
             const StockFiles& stock = StockFiles::built_in());

struct ClusterRequest {
  ClusterSpec spec;
  /// 0 if not given.
  int threads = 0;
  bool trains = false;
};

/// What the first runner that asks for a cluster says of it, or else the first that trains. Neither
/// the data nor a user's code is looked at, and nothing is logged.
ClusterRequest load_cluster(FileSystem& file_system, const JobRequest& request);

}  // namespace scull
