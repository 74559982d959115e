#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace scull {

/// The area under the ROC curve, from groups of tied rows given in order of rising score.
class AucSum {
 public:
  void add(int64_t negatives, int64_t positives) {
    const auto tied_negatives = static_cast<double>(negatives);
    ordered_pairs_ += static_cast<double>(positives) * (negatives_ + tied_negatives / 2);
    negatives_ += tied_negatives;
    positives_ += static_cast<double>(positives);
  }

  /// NaN unless both classes occur.
  double value() const {
    return positives_ * negatives_ == 0 ? NAN : ordered_pairs_ / (positives_ * negatives_);
  }

 private:
  double ordered_pairs_ = 0;
  double negatives_ = 0;
  double positives_ = 0;
};

/// `counts` has two entries per bucket, negatives and then positives, in order of rising score.
inline double histogram_auc(std::span<const int64_t> counts) {
  AucSum sum;
  for (size_t i = 0; i < counts.size(); i += 2) {
    if ((counts[i] | counts[i + 1]) != 0) sum.add(counts[i], counts[i + 1]);
  }
  return sum.value();
}

}  // namespace scull
