#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "scull/graph/graph.h"

namespace scull::ops {

/// The order of a cubic's monomials `x[i] * x[j] * x[k]`, with i <= j <= k: by j, then i, then k.
/// Those of one j are thus a matrix of [j + 1, count - j].
struct Monomials {
  /// Of variables.
  int64_t count = 0;

  /// Where the matrix of `j` starts.
  int64_t start(int64_t j) const { return j * (j + 1) * (3 * count - 2 * j + 2) / 6; }
  int64_t size() const { return start(count); }
  /// The factors may come in any order.
  int64_t position(std::array<int64_t, 3> factors) const;
  /// By position, each in ascending order.
  std::vector<std::array<int64_t, 3>> factors() const;
};

/// Fused: for `x` of [n, count] and a coefficient for each of the `Monomials`, the [n, 1] values of
/// that homogeneous cubic.
Value cubic(Value x, Value coefficients);

}  // namespace scull::ops
