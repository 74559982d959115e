#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/data/batch.h"
#include "scull/engine/context.h"

namespace scull {

/// One slot or feature, over the rows that training sees.
struct SlotSummary {
  struct Spread {
    double least = 0;
    double mean = 0;
    double most = 0;
  };

  std::string name;
  std::string type;
  /// The share of rows without a value; unknown where that reads as an ordinary one.
  std::optional<double> missing;
  /// Of ids. Exact up to 4,096, and within a few percent beyond.
  std::optional<int64_t> distinct;
  /// Of numbers before they are standardised or bucketed, or of a list's length.
  std::optional<Spread> values;
};

struct RowCount {
  std::string part;
  int64_t rows = 0;
  int64_t rejected = 0;
};

/// What a job would train on, found without training or writing anything.
struct DryRun {
  Model model;
  std::vector<RowCount> counts;
  /// In the files' order.
  Batch first_rows;
  std::vector<SlotSummary> slots;
  /// With the optimiser's state. A growing table counts with every id that it meets.
  int64_t weight_bytes = 0;
  int64_t shuffle_bytes = 0;
};

/// Reads all the data of the job and of the passes that score its model, and throws wherever they
/// would at bad data.
DryRun dry_run(Context& context, const TrainJob& job, const std::vector<DataPass>& tests);

}  // namespace scull
