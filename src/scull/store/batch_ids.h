#pragma once

#include <cstdint>
#include <span>

namespace scull {

/// What one batch reads from one table group.
struct BatchIds {
  /// Distinct, and without padding.
  std::span<const uint64_t> ids;
  /// How often each occurs. Only a hashed table needs them.
  std::span<const int32_t> occurrences;
  /// How many ids a batch of this size can have, so that room for them is made only once.
  int64_t most_ids = 0;
};

}  // namespace scull
