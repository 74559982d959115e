#pragma once

#include <cstdint>

#include "scull/base/thread_team.h"

namespace scull::cpu {

enum class BinaryOp : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kKeepWherePositive,
  kAddThenRelu,
  kFirst,
};

/// Three nested loops over a contiguous result.
struct Loops {
  int64_t outer = 1;
  int64_t middle = 1;
  int64_t inner = 1;
};

/// How an operand moves along `Loops`. `inner` is 1, or 0 to repeat a value.
struct Strided {
  const float* data = nullptr;
  int64_t outer = 0;
  int64_t middle = 0;
  int64_t inner = 1;
};

/// Single-threaded loops, compiled for each instruction set. No pointer needs any alignment.
struct VectorOps {
  /// `out` may be `a` itself.
  void (*binary)(BinaryOp op, const Loops& loops, const Strided& a, const Strided& b, float* out);
  void (*sigmoid)(const float* x, int64_t count, float* out);
  /// Sums `x` over the middle loop into `out`, which is [outer, inner].
  void (*sum)(const Loops& loops, const Strided& x, bool accumulate, float* out);
  void (*copy_rows)(const float* from, int64_t from_stride, int64_t rows, int64_t width, float* to,
                    int64_t to_stride);
  /// `from` is [rows, columns] and `to` is [columns, rows]. With `accumulate` it is added to.
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                    bool accumulate, float* to, int64_t to_stride);
  void (*fill_rows)(float value, int64_t rows, int64_t width, float* to, int64_t to_stride);
  /// `out[k] = rows[index[k]]`, or zeros for a negative index.
  void (*gather_rows)(const float* rows, const int32_t* index, int64_t count, int64_t width,
                      float* out);
  /// For the rows of `out` in `owned`: the sum, in order, of the `x[k]` whose index is that row.
  /// With `accumulate` it is added to what they hold.
  void (*scatter_rows)(const float* x, const int32_t* index, int64_t count, int64_t width,
                       Range owned, bool accumulate, float* out);
  void (*pair_products)(const float* x, int64_t rows, int64_t width, float* out);
  void (*pair_products_gradient)(const float* x, const float* incoming, int64_t rows, int64_t width,
                                 float* out);
  /// For a matrix of [count, width]: `row_sums = matrix * right`, `column_sums += left * matrix`.
  void (*contract_both_ways)(const float* matrix, int64_t count, int64_t width, const float* left,
                             const float* right, float* row_sums, float* column_sums);
  /// Rounds to nearest, ties to even.
  void (*to_bfloat16)(const float* x, int64_t count, uint16_t* out);
};

/// For the best instruction set that the processor has and `limit_instruction_set` allows.
const VectorOps& vector_ops();

}  // namespace scull::cpu
