#pragma once

#include <string>
#include <vector>

#include "scull/job/job.h"

namespace scull {

/// For commands that score a saved model and have no config.
struct ScoringOptions {
  Runtime runtime;
  DataPass data;
};

/// What `--reader` names, if anything, and the name of the saved model's kind.
struct NamedReader {
  std::string path;
  std::string model;
};

/// Warns of the overrides that have no effect on a saved model.
ScoringOptions scoring_options(const std::string& data_path,
                               const std::vector<std::string>& overrides,
                               const NamedReader& reader = {});

}  // namespace scull
