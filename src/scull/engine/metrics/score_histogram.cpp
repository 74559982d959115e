#include "scull/engine/metrics/score_histogram.h"

#include <algorithm>
#include <bit>

#include "scull/base/error.h"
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

float score_of(int64_t bucket) {
  const auto rank = static_cast<int32_t>(std::min(bucket, kFineBuckets - 1 - bucket));
  const auto distance =
      std::bit_cast<float>(std::bit_cast<int32_t>(kSmallest) + (rank << kDroppedBits));
  return rank == bucket ? distance : 1 - distance;
}

double auc_of(std::span<const double> cells) {
  AucSum sum;
  for (size_t i = 0; i < cells.size(); i += 2) {
    if (cells[i] + cells[i + 1] != 0) sum.add(static_cast<float>(i), cells[i], cells[i + 1]);
  }
  return sum.finish();
}

}  // namespace

ScoreHistogram::ScoreHistogram()
    : cells_(2 * (kPaddleBuckets + kFineBuckets)), used_buckets_{kFineBuckets, 0} {}

void ScoreHistogram::add(float score, double label, double weight) {
  SCULL_ASSERT(score >= 0 && score <= 1);
  const int64_t fine = fine_bucket(score);
  for (const int64_t bucket :
       {static_cast<int64_t>(score * (kPaddleBuckets - 1)), kPaddleBuckets + fine}) {
    cells_[2 * bucket] += (1 - label) * weight;
    cells_[2 * bucket + 1] += label * weight;
  }
  used_buckets_ = {std::min(used_buckets_.begin, fine), std::max(used_buckets_.end, fine + 1)};
}

std::span<const double> ScoreHistogram::fine_cells(Range buckets) const {
  if (buckets.size() <= 0) return {};
  return cells().subspan(2 * (kPaddleBuckets + buckets.begin), 2 * buckets.size());
}

double ScoreHistogram::fine_auc() const { return auc_of(fine_cells(used_buckets_)); }

double ScoreHistogram::paddle_auc() const { return auc_of(cells().first(2 * kPaddleBuckets)); }

std::vector<ScoreHistogram::Bucket> ScoreHistogram::buckets() const {
  std::vector<Bucket> filled;
  for (int64_t bucket = used_buckets_.begin; bucket < used_buckets_.end; ++bucket) {
    const std::span<const double> pair = fine_cells({bucket, bucket + 1});
    if (pair[0] + pair[1] > 0) filled.push_back({score_of(bucket), pair[0], pair[1]});
  }
  return filled;
}

void ScoreHistogram::restore(std::span<const double> cells) {
  SCULL_ASSERT(cells.size() == cells_.size());
  std::ranges::copy(cells, cells_.begin());
  used_buckets_ = {0, kFineBuckets};
}

}  // namespace scull
