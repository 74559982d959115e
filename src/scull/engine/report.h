#pragma once

#include <cstdint>
#include <string>

#include "scull/checkpoint/manifest.h"

namespace scull {

/// What training or scoring did.
struct Report {
  /// Trained on or scored by this command, so none for a run that was already finished.
  int64_t rows = 0;
  int64_t rows_rejected = 0;
  double seconds = 0;
  /// The last folder saved or read.
  std::string model;
  /// Of the last pass.
  MetricValues metrics;

  double rows_per_second() const { return seconds > 0 ? static_cast<double>(rows) / seconds : 0; }
};

}  // namespace scull
