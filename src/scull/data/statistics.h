#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "scull/base/random.h"
#include "scull/data/features.h"

/// Summaries of a stream of numbers, in bounded memory.
namespace scull {

/// By Welford's method, which keeps its precision far from zero.
class Moments {
 public:
  void add(double value) {
    const double distance = value - mean_;
    mean_ += distance / static_cast<double>(++count_);
    squares_ += distance * (value - mean_);
  }

  int64_t count() const { return count_; }
  /// A constant gets the deviation 1.
  Scaling scaling() const;

 private:
  int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

/// An even sample, which is the same for the same stream.
template <typename T>
class Reservoir {
 public:
  static constexpr size_t kSize = 100'000;

  void add(T value) {
    ++seen_;
    if (values_.size() < kSize) return values_.push_back(value);
    if (const uint64_t place = random_.below(seen_); place < kSize) values_[place] = value;
  }

  const std::vector<T>& values() const { return values_; }

 private:
  std::vector<T> values_;
  uint64_t seen_ = 0;
  Random random_{0};
};

/// Counts distinct ids by keeping the smallest of their hashes.
class DistinctCount {
 public:
  void add(uint64_t id) { add_hash(Random(id).next()); }
  void merge(const DistinctCount& other);
  /// Exact up to `kKept`. Beyond, its standard error is 1.6%.
  int64_t estimate() const;

 private:
  static constexpr size_t kKept = 4096;

  void add_hash(uint64_t hash);

  std::set<uint64_t> smallest_;
};

/// Where to cut the values into at most `buckets` of about equal counts. Each boundary is the least
/// value of a bucket. A value that fills a bucket by itself gets one, and the others share the
/// rest.
std::vector<float> quantile_boundaries(std::vector<float> values, int64_t buckets);

}  // namespace scull
