#include <algorithm>

#include "scull/backend/cpu/image_primitives.h"
#include "scull/backend/cpu/image_products.h"
#include "scull/backend/cpu/kernel.h"
#include "scull/backend/cpu/layer_ops.h"

// All of these run in row stages, so their share is always everything.
namespace scull::cpu::image_kernels {
namespace {

/// Arranging the filters costs about as much as applying them at 40 places.
int64_t rows_that_repay(const ops::ImageWindows& sizes) {
  constexpr int64_t kEnoughPlaces = 768;
  return std::clamp<int64_t>(kEnoughPlaces / (sizes.result_height() * sizes.result_width()), 1, 64);
}

template <void (*kDirect)(const ImageWork&), void (*kByPatches)(const ImageWork&)>
Kernel with_filters(const KernelSpec& spec) {
  const ops::ImageWindows sizes(spec.shape(0), spec.shape(1), spec.attributes());
  const auto way = !spec.is_for_scoring && are_patches_quicker(sizes) ? kByPatches : kDirect;
  const auto run = [sizes, way, last = spec.node.inputs.size() - 1](const Call& call) {
    way({sizes, call.batch_rows, call.in(0), call.in(1), call.in(last), call.out, call.accumulate});
  };
  const bool is_sum = spec.shape()[0].is_fixed();
  return {.run = run,
          .can_accumulate = is_sum,
          .must_accumulate = is_sum,
          .least_rows = rows_that_repay(sizes)};
}

// oneDNN's own would need the winners' places kept or found again, and is several times slower
// where the channels do not fill its vectors.
template <bool kIsGradient>
Kernel pooling(const KernelSpec& spec) {
  return {[sizes = ops::ImageWindows(spec.shape(0), {}, spec.attributes())](const Call& call) {
    layer_ops().max_pool(sizes, call.batch_rows, call.in(0), kIsGradient ? call.in(1) : nullptr,
                         call.out);
  }};
}

const Registration<KernelMaker> kKernels{
    {"convolve_image", with_filters<convolve_images, convolve_patches>},
    {"convolved_image_gradient",
     with_filters<convolved_images_gradient, convolved_patches_gradient>},
    {"image_filters_gradient", with_filters<image_filters_gradient, patch_filters_gradient>},
    {"max_pool", pooling<false>},
    {"max_pool_gradient", pooling<true>},
};

}  // namespace
}  // namespace scull::cpu::image_kernels
