#pragma once

#include <vector>

#include "scull/graph/graph.h"

/// Selection by position. Everywhere, a negative position selects zeros and adds to nothing.
namespace scull::ops {

/// Along `axis`, `result[k] = x[positions[k]]`.
Value take(Value x, int64_t axis, const std::vector<int64_t>& positions);

/// Along `axis`, `result[positions[k]] += x[k]`, into `size` zeros.
Value put(Value x, int64_t axis, const std::vector<int64_t>& positions, int64_t size);

/// `rows` is [n, width] and `index` has a row per example. The result is `index`'s shape by width.
Value gather(Value rows, Value index);

/// The reverse of `gather`: [count, width], each row the sum of its occurrences, in their order.
Value scatter_add(Value x, Value index, const Dim& count);

/// `first + second`. Two results of `scatter_add` become one, which fills its rows only once.
Value add_scattered(Value first, Value second);

}  // namespace scull::ops
