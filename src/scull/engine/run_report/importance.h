#pragma once

#include <string>
#include <vector>

#include "scull/base/random.h"
#include "scull/engine/scorer.h"

namespace scull {

/// A seeded, uniform sample of the rows that it is offered.
class RowSample {
 public:
  RowSample(const Schema& schema, int64_t most_rows) : rows_(schema), most_rows_(most_rows) {}

  void offer(const Batch& batch);
  const Batch& rows() const { return rows_; }

 private:
  Batch rows_;
  int64_t most_rows_;
  int64_t offered_ = 0;
  Random random_{0};
};

/// How a sample's metrics change when one slot's values are shuffled among its rows.
struct SlotImportance {
  std::string slot;
  double loss_change = 0;
  /// In `RunningMetrics::headline`.
  double headline_change = 0;
};

/// The names of the slots that a model reads: not those of the label, weight and time.
std::vector<std::string> input_slot_names(const Schema& schema);

/// The greatest rise in loss comes first. Slots that share a name move together. The scorer has the
/// loss and takes `batch_size` rows.
std::vector<SlotImportance> permutation_importance(Scorer& scorer, const Schema& schema,
                                                   const Batch& sample, int64_t batch_size);

}  // namespace scull
