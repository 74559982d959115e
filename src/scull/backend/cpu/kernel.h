#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "scull/base/registry.h"
#include "scull/base/thread_team.h"
#include "scull/graph/graph.h"

namespace scull::cpu {

/// A dimension, or a product of them, in a form that is quick to evaluate.
struct Count {
  int64_t size = 1;
  bool per_batch_row = false;
  const int64_t* other_extent = nullptr;
  /// For packed tokens: where each row of the batch starts, and where the last ends.
  const int64_t* token_offsets = nullptr;
};

/// One call of a kernel, on one thread. In a row stage the operands are a tile of the batch and the
/// share is everything. In a split stage the operands are whole and the kernel writes only its
/// share.
struct Call {
  const void* const* inputs = nullptr;
  float* out = nullptr;
  int64_t batch_rows = 0;
  /// Where the first of them stands in the batch.
  int64_t first_row = 0;
  Share share;
  /// Add to `out` instead of replacing it. Only set for a kernel that `can_accumulate`.
  bool accumulate = false;
  float* scratch = nullptr;

  const float* in(size_t index) const { return static_cast<const float*>(inputs[index]); }
  const int32_t* indices(size_t index) const { return static_cast<const int32_t*>(inputs[index]); }

  /// The lines of a packed operand that belong to one of the call's rows.
  Range tokens(const Count& lines, int64_t row) const {
    const int64_t* offsets = lines.token_offsets + first_row;
    return {offsets[row] - offsets[0], offsets[row + 1] - offsets[0]};
  }

  int64_t operator()(const Count& count) const {
    if (count.token_offsets != nullptr) return count.size * tokens(count, batch_rows - 1).end;
    if (count.per_batch_row) return count.size * batch_rows;
    return count.other_extent == nullptr ? count.size : count.size * *count.other_extent;
  }
};

struct Kernel {
  /// Empty when the result is the first input's own memory.
  std::function<void(const Call&)> run;
  /// Whether the result is a sum over the batch's rows that can be built up tile by tile.
  bool can_accumulate = false;
  /// Whether that is its only way, since it cannot write a share of the sum.
  bool must_accumulate = false;
  int64_t scratch_floats = 0;
  /// The rows that a call should get to be quick, even if their values then overflow the cache.
  int64_t least_rows = 1;
};

/// What a kernel is made from, once per node.
struct KernelSpec {
  const Graph& graph;
  const Node& node;
  bool bfloat16 = false;
  std::function<Count(const Dim&)> count;
  /// Then the values of other rows must not decide how a row's result is rounded.
  bool is_for_scoring = false;

  const Attributes& attributes() const { return node.attributes; }
  const Shape& shape() const { return node.type.shape; }
  const Shape& shape(size_t input) const { return graph.node(node.inputs[input]).type.shape; }
};

struct KernelMaker {
  /// The operator's.
  std::string_view name;
  Kernel (*make)(const KernelSpec&);
};

/// Shares are cut at cache lines where a row is narrower than one.
inline constexpr int64_t kLineFloats = 16;

}  // namespace scull::cpu
