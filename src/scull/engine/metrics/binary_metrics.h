#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "scull/checkpoint/manifest.h"
#include "scull/engine/metrics/exact_auc.h"

namespace scull {

/// `auc`, `auc_bucketed`, `logloss` and `accuracy` of a click model, over the rows added so far.
class BinaryMetrics {
 public:
  enum class Auc : uint8_t {
    /// From buckets that are a thousandth of the distance to 0, or to 1, wide. Constant memory and
    /// time, for training.
    kHistogram,
    kExact,
  };

  explicit BinaryMetrics(Auc auc);

  /// Scores are from 0 to 1. `loss_sum` is the sum of these rows' cross-entropies.
  void add(std::span<const float> scores, std::span<const float> labels, double loss_sum);

  int64_t rows() const { return counters_[kRows]; }
  /// Always from the histogram, so that it is cheap enough for progress lines.
  double running_auc() const;
  MetricValues values();

  /// The whole state, unless the AUC is exact: the position and value of each counter that is not
  /// 0.
  std::vector<int64_t> counters() const;
  void restore(const std::vector<int64_t>& saved);

 private:
  // Positions in `counters_`. The histograms follow. Saved checkpoints depend on this order.
  static constexpr size_t kRows = 0;
  static constexpr size_t kCorrect = 1;
  static constexpr size_t kLossSumBits = 2;
  static constexpr size_t kBucketed = 3;

  std::vector<int64_t> counters_;
  Range used_buckets_;
  std::optional<ExactAuc> exact_;
};

}  // namespace scull
