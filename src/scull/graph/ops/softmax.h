#pragma once

#include "scull/graph/graph.h"

/// Choices among the positions of the last axis.
namespace scull::ops {

Value softmax(Value x);
/// Exact where the softmax itself would round to 0.
Value log_softmax(Value x);

/// [n, 1] to [n, count]: 1 at the position that equals the number, and 0 elsewhere.
Value one_hot(Value positions, int64_t count);

}  // namespace scull::ops
