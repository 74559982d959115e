#pragma once

#include <string>
#include <vector>

#include "scull/base/file_system.h"
#include "scull/job/job.h"
#include "scull/job/stock_files.h"

/// PaddleRec's 2.x config dialect.
namespace scull {

struct JobRequest {
  std::string config_path;
  /// Each is `key=value`.
  std::vector<std::string> overrides;
  bool train = true;
  /// Together with `train`, only if the config names test data.
  bool infer = true;
};

/// Reads and checks a config, and logs its warnings. No data is read.
Job load_job(FileSystem& file_system, const JobRequest& request,
             const StockFiles& stock = StockFiles::built_in());

/// For commands that score a saved model and have no config.
struct ScoringOptions {
  Runtime runtime;
  DataPass data;
};

ScoringOptions scoring_options(const std::string& data_path,
                               const std::vector<std::string>& overrides);

}  // namespace scull
