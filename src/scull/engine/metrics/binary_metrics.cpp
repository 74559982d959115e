#include "scull/engine/metrics/binary_metrics.h"

#include <algorithm>
#include <bit>

#include "scull/engine/metrics/auc.h"

namespace scull {
namespace {

// PaddleRec's: bucket = floor(score * 4095).
constexpr int64_t kPaddleBuckets = 4096;

// A float's exponent and first ten bits of mantissa, from 2^-32 up to one half, and their mirror
// image.
constexpr int kDroppedBits = 13;
constexpr float kSmallest = 0x1p-32F;
constexpr int64_t rank_of(float distance) {
  return (std::bit_cast<int32_t>(std::max(distance, kSmallest)) -
          std::bit_cast<int32_t>(kSmallest)) >>
         kDroppedBits;
}
constexpr int64_t kFineBuckets = 2 * (rank_of(0.5F) + 1);

int64_t fine_bucket(float score) {
  return score <= 0.5F ? rank_of(score) : kFineBuckets - 1 - rank_of(1 - score);
}

}  // namespace

BinaryMetrics::BinaryMetrics(Auc auc)
    : counters_(kBucketed + 2 * (kPaddleBuckets + kFineBuckets)), used_buckets_{kFineBuckets, 0} {
  if (auc == Auc::kExact) exact_.emplace();
}

void BinaryMetrics::add(std::span<const float> scores, std::span<const float> labels,
                        double loss_sum) {
  int64_t* bucketed = &counters_[kBucketed];
  int64_t* fine = bucketed + 2 * kPaddleBuckets;
  for (size_t row = 0; row < scores.size(); ++row) {
    const float score = scores[row];
    SCULL_ASSERT(score >= 0 && score <= 1);
    const int label = labels[row] != 0 ? 1 : 0;
    const int64_t bucket = fine_bucket(score);
    ++fine[2 * bucket + label];
    ++bucketed[2 * static_cast<int64_t>(score * (kPaddleBuckets - 1)) + label];
    counters_[kCorrect] += static_cast<int>(score > 0.5F) == label ? 1 : 0;
    used_buckets_ = {std::min(used_buckets_.begin, bucket),
                     std::max(used_buckets_.end, bucket + 1)};
    if (exact_) exact_->add(score, label == 1);
  }
  counters_[kRows] += std::ssize(scores);
  counters_[kLossSumBits] =
      std::bit_cast<int64_t>(std::bit_cast<double>(counters_[kLossSumBits]) + loss_sum);
}

double BinaryMetrics::running_auc() const {
  if (used_buckets_.size() <= 0) return NAN;
  return histogram_auc(std::span(counters_).subspan(
      kBucketed + 2 * (kPaddleBuckets + used_buckets_.begin), 2 * used_buckets_.size()));
}

MetricValues BinaryMetrics::values() {
  const double bucketed =
      histogram_auc(std::span(counters_).subspan(kBucketed, 2 * kPaddleBuckets));
  const auto count = static_cast<double>(rows());
  return {{"auc", exact_ ? exact_->value() : running_auc()},
          {"auc_bucketed", std::isnan(bucketed) ? 0 : bucketed},  // As PaddleRec has it.
          {"logloss", std::bit_cast<double>(counters_[kLossSumBits]) / count},
          {"accuracy", static_cast<double>(counters_[kCorrect]) / count}};
}

std::vector<int64_t> BinaryMetrics::counters() const {
  std::vector<int64_t> saved;
  for (int64_t position = 0; position < std::ssize(counters_); ++position) {
    if (counters_[position] != 0) saved.insert(saved.end(), {position, counters_[position]});
  }
  return saved;
}

void BinaryMetrics::restore(const std::vector<int64_t>& saved) {
  std::ranges::fill(counters_, 0);
  for (size_t i = 0; i + 1 < saved.size(); i += 2) {
    if (saved[i] < 0 || saved[i] >= std::ssize(counters_))
      fail("the saved metric counters are out of range");
    counters_[saved[i]] = saved[i + 1];
  }
  used_buckets_ = {0, kFineBuckets};
}

}  // namespace scull
