#pragma once

#include <utility>
#include <vector>

#include "scull/graph/graph.h"

namespace scull::ops {

/// The pairs (i, j) with i <= j < count, in the order (0,0), (0,1), ..., (1,1), (1,2), ...
std::vector<std::pair<int64_t, int64_t>> ordered_pairs(int64_t count);

/// Fused: for `x` of [n, count], the products `x[i] * x[j]` over `ordered_pairs(count)`.
Value pair_products(Value x);

}  // namespace scull::ops
