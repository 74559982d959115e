#include "scull/data/statistics.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace scull {

Scaling Moments::scaling() const {
  const double deviation = count_ > 0 ? std::sqrt(squares_ / static_cast<double>(count_)) : 0;
  return {mean_, deviation > 0 ? deviation : 1};
}

void DistinctCount::add_hash(uint64_t hash) {
  if (smallest_.size() > kKept && hash >= *smallest_.rbegin()) return;
  smallest_.insert(hash);
  if (smallest_.size() > kKept + 1) smallest_.erase(std::prev(smallest_.end()));
}

void DistinctCount::merge(const DistinctCount& other) {
  for (const uint64_t hash : other.smallest_) add_hash(hash);
}

int64_t DistinctCount::estimate() const {
  if (smallest_.size() <= kKept) return std::ssize(smallest_);
  return std::llround(kKept * 0x1p64 / static_cast<double>(*smallest_.rbegin()));
}

std::vector<float> quantile_boundaries(std::vector<float> values, int64_t buckets) {
  std::ranges::sort(values);
  std::vector<std::pair<float, int64_t>> runs;
  for (const float value : values) {
    if (runs.empty() || runs.back().first != value) runs.emplace_back(value, 0);
    ++runs.back().second;
  }
  const auto is_heavy = [&](int64_t count) { return count * buckets >= std::ssize(values); };
  int64_t light_values = 0;
  int64_t heavy_runs = 0;
  for (const auto& run : runs) {
    if (is_heavy(run.second)) {
      ++heavy_runs;
    } else {
      light_values += run.second;
    }
  }

  std::vector<float> boundaries;
  int64_t filled = 0;  // The light values in the open bucket.
  for (size_t run = 0; run + 1 < runs.size() && std::ssize(boundaries) + 1 < buckets; ++run) {
    const int64_t buckets_left = buckets - std::ssize(boundaries);
    const bool is_alone = is_heavy(runs[run].second);
    heavy_runs -= is_alone ? 1 : 0;
    filled += is_alone ? 0 : runs[run].second;
    const bool each_fits = std::cmp_less_equal(runs.size() - run, buckets_left);
    if (is_alone || is_heavy(runs[run + 1].second) || each_fits ||
        filled * (buckets_left - heavy_runs) >= light_values) {
      boundaries.push_back(runs[run + 1].first);
      light_values -= std::exchange(filled, 0);
    }
  }
  return boundaries;
}

}  // namespace scull
