#include "scull/backend/cpu/gemm.h"
#include "scull/backend/cpu/kernel.h"
#include "scull/backend/cpu/sparse_product.h"
#include "scull/backend/cpu/vector_ops.h"

namespace scull::cpu::products_kernels {
namespace {

/// Turns a call into this thread's part of the product of the first two inputs.
auto product_of(const KernelSpec& spec, bool transpose_a, bool transpose_b) {
  const Count rows = spec.count(spec.shape()[0]);
  const Count depth = spec.count(spec.shape(0)[transpose_a ? 0 : 1]);
  const int64_t columns = spec.shape()[1].size;
  const int64_t a_stride = spec.shape(0)[1].size;
  const int64_t b_stride = spec.shape(1)[1].size;
  // Products of weights alone are cheap, and their errors would reach every row. Those of packed
  // tokens change their size in every call, and bfloat16 is compiled for each size.
  const bool bfloat16 = spec.bfloat16 && (rows.per_batch_row || depth.per_batch_row);
  return [=](const Call& call) {
    return Product{
        .rows = call(rows),
        .columns = columns,
        .depth = call(depth),
        .a = {call.in(0), a_stride, transpose_a},
        .b = {call.in(1), b_stride, transpose_b},
        .out = call.out,
        .out_stride = columns,
        .accumulate = call.accumulate,
        .bfloat16 = bfloat16,
        .has_varying_rows = rows.other_extent != nullptr || rows.token_offsets != nullptr}
        .part(call.share);
  };
}

auto multiplier_of(const KernelSpec& spec) {
  return [may_skip_zeros = !spec.is_for_scoring](const Product& product) {
    if (!may_skip_zeros || !multiply_if_sparse(product)) multiply(product);
  };
}

Kernel matmul(const KernelSpec& spec) {
  const auto product = product_of(spec, spec.attributes().flag("transpose_a"),
                                  spec.attributes().flag("transpose_b"));
  return {.run = [=, compute = multiplier_of(spec)](const Call& call) { compute(product(call)); },
          .can_accumulate = true};
}

Kernel linear(const KernelSpec& spec) {
  const BinaryOp finish = spec.attributes().flag("relu") ? BinaryOp::kAddThenRelu : BinaryOp::kAdd;
  return {[=, product = product_of(spec, false, false),
           compute = multiplier_of(spec)](const Call& call) {
    const Product ours = product(call);
    compute(ours);
    const float* bias = call.in(2) + (ours.out - call.out) % ours.out_stride;
    const int64_t rows_at_once = ours.columns == ours.out_stride ? ours.rows : 1;
    for (int64_t row = 0; row < ours.rows; row += rows_at_once) {
      float* out = ours.out + row * ours.out_stride;
      vector_ops().binary(finish, {1, rows_at_once, ours.columns}, {out, 0, ours.columns}, {bias},
                          out);
    }
  }};
}

const Registration<KernelMaker> kKernels{{"matmul", matmul}, {"linear", linear}};

}  // namespace
}  // namespace scull::cpu::products_kernels
