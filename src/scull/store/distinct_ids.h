#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace scull {

/// Finds the distinct ids of a batch, in order of first appearance. Once it has seen its largest
/// batch it allocates nothing.
class DistinctIds {
 public:
  /// Forgets the last batch, and makes room for `most` ids over all calls of `add`.
  void reset(int64_t most);

  /// Writes each id's position among the distinct ones to `index`; -1 for `padding`.
  void add(std::span<const uint64_t> ids, std::optional<uint64_t> padding, int32_t* index);

  std::span<const uint64_t> ids() const { return {ids_.data(), static_cast<size_t>(count_)}; }

 private:
  static constexpr int32_t kEmpty = -1;

  // Open addressing over positions in `ids_`. It is small enough to stay in cache and is cleared by
  // one fill, which a general hash map's insertions and clearing are several times slower than.
  std::vector<int32_t> slots_;
  std::vector<uint64_t> ids_;
  int32_t count_ = 0;
};

}  // namespace scull
