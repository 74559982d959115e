#pragma once

#include "scull/graph/graph.h"

namespace scull::ops {

struct Transposed {
  bool a = false;
  bool b = false;
};

/// The product of two matrices, each of which may be read transposed.
Value matmul(Value a, Value b, Transposed transposed = {});

/// The same for each of n pairs of small matrices: [n, i, k] by [n, k, j] gives [n, i, j].
Value batched_matmul(Value a, Value b, Transposed transposed = {});

/// Fused: `x * weight + bias` for a weight of [in, out] and a bias of [out], then ReLU if asked.
Value linear(Value x, Value weight, Value bias, bool with_relu);

}  // namespace scull::ops
