#include "scull/store/distinct_ids.h"

#include <bit>

#include "scull/base/error.h"

namespace scull {

void DistinctIds::reset(int64_t most) {
  SCULL_ASSERT(most >= 1 && most <= INT32_MAX);
  slots_.assign(std::bit_ceil(static_cast<uint64_t>(most) * 4), kEmpty);
  ids_.resize(most + 1);
  count_ = 0;
}

void DistinctIds::add(std::span<const uint64_t> ids, std::optional<uint64_t> padding,
                      int32_t* index) {
  SCULL_ASSERT(count_ + ids.size() < ids_.size());
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const size_t mask = slots_.size() - 1;
  const int shift = std::countl_zero(mask);
  int32_t* slots = slots_.data();
  uint64_t* distinct = ids_.data();
  int32_t count = count_;
  for (const uint64_t id : ids) {
    if (id == padding) {
      *index++ = -1;
      continue;
    }
    // Whether an id is new is as good as random, so that must not be a branch. The id is appended
    // on trial: an empty slot then matches like any other, and only a collision loops.
    distinct[count] = id;
    size_t slot = id * kGoldenRatio >> shift;
    int32_t position = 0;
    while (true) {
      position = static_cast<int32_t>(
          std::min(static_cast<uint32_t>(slots[slot]), static_cast<uint32_t>(count)));
      if (distinct[position] == id) break;
      slot = (slot + 1) & mask;
    }
    slots[slot] = position;
    count += static_cast<int32_t>(position == count);
    *index++ = position;
  }
  count_ = count;
}

}  // namespace scull
