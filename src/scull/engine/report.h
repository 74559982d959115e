#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/checkpoint/history.h"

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
  std::vector<Segment> segments;

  double rows_per_second() const { return seconds > 0 ? static_cast<double>(rows) / seconds : 0; }
};

/// Its `model` is the run's best. Its metrics are that model's on the validation rows, or without
/// those its epoch's on the training rows.
struct TrainReport : Report {
  bool is_validated = false;
  std::string last_model;
  bool stopped_early = false;
  History history;
  /// The path of `report.html`; empty if the run has none.
  std::string page;
};

}  // namespace scull
