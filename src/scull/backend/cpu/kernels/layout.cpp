#include <algorithm>

#include "scull/backend/cpu/kernel.h"
#include "scull/backend/cpu/vector_ops.h"

namespace scull::cpu::layout_kernels {
namespace {

/// A run of columns of the result, with everything before the axis taken as rows.
struct Strip {
  int64_t width = 0;
  int input = -1;  // Negative for a strip that holds `fill`.
  int64_t input_begin = 0;
  int64_t input_width = 0;
  float fill = 0;
};

size_t axis_of(const KernelSpec& spec) { return spec.attributes().integer("axis"); }

/// The columns that one position along the axis takes up.
int64_t step_of(const KernelSpec& spec) { return product(spec.shape(), axis_of(spec) + 1).size; }

Strip whole_input(const KernelSpec& spec, int input) {
  const int64_t width = product(spec.shape(input), axis_of(spec)).size;
  return {.width = width, .input = input, .input_width = width};
}

Kernel assemble(const KernelSpec& spec, const std::vector<Strip>& strips) {
  const Count all_rows = spec.count(product(spec.shape(), 0, axis_of(spec)));
  const int64_t width = product(spec.shape(), axis_of(spec)).size;
  return {[=](const Call& call) {
    const bool one_row = call(all_rows) == 1;
    const Range rows = one_row ? Range{0, 1} : call.share.of(call(all_rows));
    float* out = call.out + rows.begin * width;
    for (const Strip& strip : strips) {
      const Range columns =
          one_row ? call.share.of(strip.width, kLineFloats) : Range{0, strip.width};
      if (strip.input < 0) {
        vector_ops().fill_rows(strip.fill, rows.size(), columns.size(), out + columns.begin, width);
      } else {
        const float* from =
            call.in(strip.input) + rows.begin * strip.input_width + strip.input_begin;
        vector_ops().copy_rows(from + columns.begin, strip.input_width, rows.size(), columns.size(),
                               out + columns.begin, width);
      }
      out += strip.width;
    }
  }};
}

Kernel concat(const KernelSpec& spec) {
  std::vector<Strip> strips(spec.node.inputs.size());
  for (int input = 0; input < std::ssize(strips); ++input) strips[input] = whole_input(spec, input);
  return assemble(spec, strips);
}

Kernel slice(const KernelSpec& spec) {
  Strip strip = whole_input(spec, 0);
  strip.width = product(spec.shape(), axis_of(spec)).size;
  strip.input_begin = spec.attributes().integer("begin") * step_of(spec);
  return assemble(spec, {strip});
}

Kernel pad(const KernelSpec& spec) {
  const auto filled = [&](const char* side) {
    return Strip{.width = spec.attributes().integer(side) * step_of(spec),
                 .fill = static_cast<float>(spec.attributes().real("fill"))};
  };
  return assemble(spec, {filled("before"), whole_input(spec, 0), filled("after")});
}

Kernel swap_axes(const KernelSpec& spec) {
  const size_t axis = axis_of(spec);
  const Count outer = spec.count(product(spec.shape(), 0, axis));
  const int64_t first = spec.shape(0)[axis].size;
  const int64_t second = spec.shape(0)[axis + 1].size;
  const int64_t inner = product(spec.shape(), axis + 2).size;
  return {[=](const Call& call) {
    const Range lines = call.share.of(call(outer) * second);
    for (int64_t line = lines.begin; line < lines.end;) {
      const int64_t j = line % second;
      const float* from = call.in(0) + ((line - j) * first + j) * inner;
      float* to = call.out + line * first * inner;
      const int64_t count = inner == 1 ? std::min(second - j, lines.end - line) : 1;
      if (inner == 1) {
        vector_ops().transpose(from, second, first, count, /*accumulate=*/false, to, first);
      } else {
        vector_ops().copy_rows(from, second * inner, first, inner, to, inner);
      }
      line += count;
    }
  }};
}

Kernel same_memory(const KernelSpec& /*spec*/) { return {}; }

const Registration<KernelMaker> kKernels{
    {"concat", concat},       {"slice", slice},         {"pad", pad},
    {"swap_axes", swap_axes}, {"reshape", same_memory}, {"scale_gradient", same_memory},
};

}  // namespace
}  // namespace scull::cpu::layout_kernels
