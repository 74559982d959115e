#pragma once

#include <vector>

#include "scull/graph/graph.h"

/// Operators that move elements without changing them. None of them moves an element to another
/// row of the batch.
namespace scull::ops {

/// Free at run time. A symbol stays first: [batch, 9, 40] may become [9*batch, 40].
Value reshape(Value x, const Shape& shape);

/// One line per row of the batch: [batch, everything else].
Value flatten_rows(Value x);

/// Exchanges `axis` and the one after it.
Value swap_axes(Value x, int64_t axis);

Value concat(const std::vector<Value>& parts, int64_t axis);
Value slice(Value x, int64_t axis, int64_t begin, int64_t end);

/// Adds `before` and `after` positions that hold `fill`.
Value pad(Value x, int64_t axis, int64_t before, int64_t after, double fill = 0);

}  // namespace scull::ops
