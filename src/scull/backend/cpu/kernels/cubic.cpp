#include <algorithm>

#include "scull/backend/cpu/cubic_ops.h"
#include "scull/backend/cpu/kernel.h"

namespace scull::cpu::cubic_kernels {
namespace {

template <auto kLoop>
Kernel by_row(const KernelSpec& spec) {
  const ops::Monomials monomials{spec.shape(0)[1].size};
  const auto run = [monomials, count = spec.count(spec.shape()[0]),
                    width = spec.shape()[1].size](const Call& call) {
    const Range rows = call.share.of(call(count));
    (cubic_ops().*kLoop)(
        {monomials, call.in(0) + rows.begin * monomials.count, rows.size(), call.scratch},
        call.in(1), call.out + rows.begin * width);
  };
  return {.run = run, .scratch_floats = cubic_scratch_floats(monomials.count)};
}

Kernel moments(const KernelSpec& spec) {
  const ops::Monomials monomials{spec.shape(0)[1].size};
  const auto run = [monomials, count = spec.count(spec.shape(0)[0])](const Call& call) {
    const auto [first, step] = call.share;
    for (int64_t j = first; j < monomials.count && !call.accumulate; j += step) {
      std::fill(call.out + monomials.start(j), call.out + monomials.start(j + 1), 0);
    }
    cubic_ops().add_moments({monomials, call.in(0), call(count), call.scratch}, call.in(1), first,
                            step, call.out);
  };
  return {
      .run = run, .can_accumulate = true, .scratch_floats = cubic_scratch_floats(monomials.count)};
}

const Registration<KernelMaker> kKernels{{"cubic", by_row<&CubicOps::values>},
                                         {"cubic_slopes", by_row<&CubicOps::slopes>},
                                         {"cubic_moments", moments}};

}  // namespace
}  // namespace scull::cpu::cubic_kernels
