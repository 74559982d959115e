#include "scull/backend/cpu/image_products.h"

#include <algorithm>

#include "scull/backend/cpu/instruction_set.h"
#include "scull/backend/cpu/onednn.h"
#include "scull/backend/cpu/sparse_product.h"
#include "scull/backend/cpu/vector_ops.h"

namespace scull::cpu {
namespace image_products {
namespace {

/// Where the patches of some work lie in its images. A place is a pixel of the result.
class Patches {
 public:
  explicit Patches(const ImageWork& work)
      : sizes_(work.sizes), places_(work.rows * sizes_.result_height() * sizes_.result_width()) {}

  int64_t width() const { return sizes_.window * sizes_.window * sizes_.channels; }
  /// Then the images are their own patches.
  bool are_pixels() const {
    return sizes_.window == 1 && sizes_.stride == 1 && sizes_.padding == 0;
  }

  /// Calls `use(places)` for ranges that cover them all, in order.
  template <typename Use>
  void in_blocks(const Use& use) const {
    // Each block reads all the filters. On Zen 2, half or twice as many places are about as quick.
    constexpr int64_t kMostPlaces = 512;
    const bool is_one = are_pixels() || places_ <= kMostPlaces;
    const int blocks = is_one ? 1 : static_cast<int>(ceil_div(places_, kMostPlaces));
    for (int block = 0; block < blocks; ++block) use(Share{block, blocks}.of(places_));
  }

  /// The thread's own, until its next call.
  float* room(Range places) const {
    thread_local Buffer memory;
    return static_cast<float*>(grow(memory, places.size() * width() * int64_t{sizeof(float)}));
  }

  /// The patches, which last as long as a `room`.
  const float* gather(const float* images, Range places) const {
    if (are_pixels()) return images + places.begin * width();
    float* patches = room(places);
    for (int64_t place = places.begin; place < places.end; ++place) {
      float* patch = patches + (place - places.begin) * width();
      const Overlap part = overlap(place);
      if (part.lines * part.length < width()) std::fill_n(patch, width(), 0.0F);
      vector_ops().copy_rows(images + part.in_images, image_line(), part.lines, part.length,
                             patch + part.in_patch, patch_line());
    }
    return patches;
  }

  void add_to_images(const float* patches, Range places, float* images) const {
    for (int64_t place = places.begin; place < places.end; ++place) {
      const Overlap part = overlap(place);
      const float* from = patches + (place - places.begin) * width() + part.in_patch;
      float* to = images + part.in_images;
      for (int64_t line = 0; line < part.lines; ++line, from += patch_line(), to += image_line()) {
        vector_ops().binary(BinaryOp::kAdd, {.inner = part.length}, {to}, {from}, to);
      }
    }
  }

 private:
  /// The part of a window that is not padding, in values.
  struct Overlap {
    int64_t in_images = 0;
    int64_t in_patch = 0;
    int64_t lines = 0;
    int64_t length = 0;
  };

  int64_t image_line() const { return sizes_.width * sizes_.channels; }
  int64_t patch_line() const { return sizes_.window * sizes_.channels; }

  Overlap overlap(int64_t place) const {
    const int64_t line = place / result_width_;
    const int64_t top = line % result_height_ * sizes_.stride - sizes_.padding;
    const int64_t left = place % result_width_ * sizes_.stride - sizes_.padding;
    const Range down{std::max<int64_t>(top, 0), std::min(top + sizes_.window, sizes_.height)};
    const Range across{std::max<int64_t>(left, 0), std::min(left + sizes_.window, sizes_.width)};
    if (down.size() <= 0 || across.size() <= 0) return {};
    const int64_t first_line = line / result_height_ * sizes_.height + down.begin;
    return {first_line * image_line() + across.begin * sizes_.channels,
            (down.begin - top) * patch_line() + (across.begin - left) * sizes_.channels,
            down.size(), across.size() * sizes_.channels};
  }

  const ops::ImageWindows& sizes_;
  int64_t result_height_ = sizes_.result_height();
  int64_t result_width_ = sizes_.result_width();
  int64_t places_;
};

void compute(const Product& product) {
  if (!multiply_if_sparse(product)) multiply(product);
}

}  // namespace
}  // namespace image_products

using image_products::compute;
using image_products::Patches;

bool are_patches_quicker(const ops::ImageWindows& sizes) {
  // With fewer channels a patch is copied in crumbs, and first layers have no zeros to skip.
  constexpr int64_t kFewestChannels = 16;
  // Each value of a patch is used once for each output, which must repay copying it.
  constexpr int64_t kFewestOutputs = 48;
  // The two ways have not been compared with AVX-512, for which oneDNN has other kernels.
  return sizes.groups == 1 && sizes.channels >= kFewestChannels &&
         sizes.outputs >= kFewestOutputs && !uses_avx512();
}

void convolve_patches(const ImageWork& work) {
  const Patches patches(work);
  const int64_t outputs = work.sizes.outputs;
  patches.in_blocks([&](Range places) {
    compute({.rows = places.size(),
             .columns = outputs,
             .depth = patches.width(),
             .a = {patches.gather(work.images, places), patches.width()},
             .b = {work.filters, outputs},
             .out = work.out + places.begin * outputs,
             .out_stride = outputs});
  });
}

void convolved_patches_gradient(const ImageWork& work) {
  const Patches patches(work);
  const ops::ImageWindows& sizes = work.sizes;
  if (!patches.are_pixels()) {
    std::fill_n(work.out, work.rows * sizes.height * sizes.width * sizes.channels, 0.0F);
  }
  patches.in_blocks([&](Range places) {
    float* out = patches.are_pixels() ? work.out : patches.room(places);
    compute({.rows = places.size(),
             .columns = patches.width(),
             .depth = sizes.outputs,
             .a = {work.incoming + places.begin * sizes.outputs, sizes.outputs},
             .b = {work.filters, sizes.outputs, true},
             .out = out,
             .out_stride = patches.width()});
    if (!patches.are_pixels()) patches.add_to_images(out, places, work.out);
  });
}

void patch_filters_gradient(const ImageWork& work) {
  const Patches patches(work);
  const int64_t outputs = work.sizes.outputs;
  patches.in_blocks([&](Range places) {
    compute({.rows = patches.width(),
             .columns = outputs,
             .depth = places.size(),
             .a = {patches.gather(work.images, places), patches.width(), true},
             .b = {work.incoming + places.begin * outputs, outputs},
             .out = work.out,
             .out_stride = outputs,
             .accumulate = work.accumulate || places.begin > 0});
  });
}

}  // namespace scull::cpu
