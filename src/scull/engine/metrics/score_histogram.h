#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scull/base/thread_team.h"

namespace scull {

/// The weight of each class by score, in constant memory.
class ScoreHistogram {
 public:
  struct Bucket {
    float score = 0;
    double negatives = 0;
    double positives = 0;
  };

  ScoreHistogram();

  /// `score` and `label` are from 0 to 1.
  void add(float score, double label, double weight);

  /// From buckets that are a thousandth of the distance to 0, or to 1, wide.
  double fine_auc() const;
  /// From PaddleRec's 4,096 equal buckets.
  double paddle_auc() const;
  /// The fine buckets that hold anything, in order of rising score.
  std::vector<Bucket> buckets() const;

  /// The whole state. Saved checkpoints depend on its order.
  std::span<const double> cells() const { return cells_; }
  void restore(std::span<const double> cells);

 private:
  std::span<const double> fine_cells(Range buckets) const;

  // Each bucket's negatives and positives: first PaddleRec's buckets, and then the fine ones.
  std::vector<double> cells_;
  Range used_buckets_;
};

}  // namespace scull
