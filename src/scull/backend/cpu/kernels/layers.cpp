#include <algorithm>

#include "scull/backend/cpu/kernel.h"
#include "scull/backend/cpu/layer_ops.h"
#include "scull/backend/cpu/vector_ops.h"

namespace scull::cpu::layers_kernels {
namespace {

Kernel tanh(const KernelSpec& spec) {
  return {[count = spec.count(product(spec.shape()))](const Call& call) {
    const Range range = call.share.of(call(count), kLineFloats);
    layer_ops().tanh(call.in(0) + range.begin, range.size(), call.out + range.begin);
  }};
}

template <bool kLogarithm>
Kernel softmax(const KernelSpec& spec) {
  return {[count = spec.count(product(spec.shape(), 0, spec.shape().size() - 1)),
           width = spec.shape().back().size](const Call& call) {
    const Range rows = call.share.of(call(count));
    layer_ops().softmax(call.in(0) + rows.begin * width, rows.size(), width, kLogarithm,
                        call.out + rows.begin * width);
  }};
}

Kernel one_hot(const KernelSpec& spec) {
  return {[count = spec.count(spec.shape()[0]), width = spec.shape()[1].size](const Call& call) {
    const Range rows = call.share.of(call(count));
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t i = 0; i < width; ++i) {
        call.out[row * width + i] = call.in(0)[row] == static_cast<float>(i) ? 1 : 0;
      }
    }
  }};
}

// The results of this kernel and the next have rows, so their share is always everything.
Kernel drop(const KernelSpec& spec) {
  return {[rule = ops::DropRule(spec.attributes()),
           width = product(spec.shape()).size](const Call& call) {
    layer_ops().drop(rule, call.in(0), call.indices(1), call.batch_rows, width, call.out);
  }};
}

Kernel scale_columns(const KernelSpec& spec) {
  return {[has_two = spec.node.inputs.size() == 5, lines = spec.count(spec.shape()[0]),
           width = spec.shape()[1].size](const Call& call) {
    layer_ops().scale_columns(call.in(0), {call.in(1), width, call.in(2)},
                              has_two ? Columns{call.in(3), width, call.in(4)} : Columns{},
                              call(lines), width, call.out);
  }};
}

Kernel centred_products(const KernelSpec& spec) {
  const auto run = [lines = spec.count(spec.shape(0)[0]),
                    width = spec.shape()[0].size](const Call& call) {
    const Range ours = call.share.of(width, kLineFloats);
    const auto term = [&](size_t input) {
      return Columns{call.in(input) + ours.begin, width, call.in(input + 1) + ours.begin};
    };
    if (!call.accumulate) std::fill_n(call.out + ours.begin, ours.size(), 0.0F);
    layer_ops().add_centred_products(term(0), term(2), call(lines), ours.size(),
                                     call.out + ours.begin);
  };
  return {.run = run, .can_accumulate = true};
}

Kernel batched_matmul(const KernelSpec& spec) {
  const bool transpose_a = spec.attributes().flag("transpose_a");
  const bool transpose_b = spec.attributes().flag("transpose_b");
  const int64_t rows = spec.shape()[1].size;
  const int64_t columns = spec.shape()[2].size;
  const int64_t depth = spec.shape(0)[transpose_a ? 1 : 2].size;
  const SmallProduct product{rows, columns, depth, transpose_a ? 1 : depth, transpose_a ? rows : 1};
  const auto run = [=, count = spec.count(spec.shape()[0])](const Call& call) {
    const Range ours = call.share.of(call(count));
    for (int64_t n = ours.begin; n < ours.end; ++n) {
      const float* b = call.in(1) + n * depth * columns;
      if (transpose_b)
        vector_ops().transpose(b, depth, columns, depth, false, call.scratch, columns);
      layer_ops().small_product(product, call.in(0) + n * rows * depth,
                                transpose_b ? call.scratch : b, call.out + n * rows * columns);
    }
  };
  return {.run = run, .scratch_floats = transpose_b ? depth * columns : 0};
}

const Registration<KernelMaker> kKernels{
    {"tanh", tanh},
    {"softmax", softmax<false>},
    {"log_softmax", softmax<true>},
    {"one_hot", one_hot},
    {"drop", drop},
    {"scale_columns", scale_columns},
    {"centred_products", centred_products},
    {"batched_matmul", batched_matmul},
};

}  // namespace
}  // namespace scull::cpu::layers_kernels
