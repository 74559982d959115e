#pragma once

#include "scull/graph/graph.h"

/// Sums, and the repetition that is their gradient.
namespace scull::ops {

/// Sums over the axes from `begin` up to `end`, which keep a size of 1.
Value sum(Value x, int64_t begin, int64_t end);
inline Value sum(Value x, int64_t axis) { return sum(x, axis, axis + 1); }

/// Sums everything that belongs to one row of the batch: [batch, 1].
Value sum_per_row(Value x);

/// Repeats `x` to fill `shape`, by NumPy's rule.
Value broadcast(Value x, const Shape& shape);

/// Sums over the axes along which an array of `shape` would have been broadcast to `x`.
Value sum_to(Value x, const Shape& shape);

}  // namespace scull::ops
