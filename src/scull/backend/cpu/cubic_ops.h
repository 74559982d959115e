#pragma once

#include <cstdint>

#include "scull/graph/ops/cubic.h"

/// The loops of `ops::cubic` and its gradients. Each lane of a vector holds another row, so no work
/// is spent on the mirror images of a monomial, as it is in a matrix product.
namespace scull::cpu {

/// `x` is [rows, monomials.count].
struct CubicRows {
  ops::Monomials monomials;
  const float* x = nullptr;
  int64_t rows = 0;
  /// Of `cubic_scratch_floats`, on a cache line.
  float* scratch = nullptr;
};

/// The most rows that are turned into columns at once, with a gap that spreads them over the cache.
inline constexpr int64_t kCubicLine = 512 + 16;

inline int64_t cubic_scratch_floats(int64_t count) { return (count + 8) * kCubicLine; }

struct CubicOps {
  /// Each row's result is the same, bit for bit, whatever rows it comes with.
  void (*values)(const CubicRows& rows, const float* coefficients, float* out);
  void (*slopes)(const CubicRows& rows, const float* coefficients, float* out);
  /// Adds to the sums of the monomials whose middle factor is `middle`, or that and any multiple of
  /// `step`.
  void (*add_moments)(const CubicRows& rows, const float* weights, int64_t middle, int64_t step,
                      float* out);
};

/// For the same instruction set as `vector_ops`.
const CubicOps& cubic_ops();

}  // namespace scull::cpu
