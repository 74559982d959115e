#pragma once

#include <cmath>
#include <span>

#include "scull/backend/reference/kernels.h"
#include "scull/graph/ops/image.h"

namespace scull::reference {

/// The operators of graph/ops/image.h.
template <typename T>
struct ImageKernels {
  const Attributes& attributes;
  std::span<const Array<T>* const> in;
  Array<T>& out;

  void convolve_image() {
    for_each_product([&](int64_t x, int64_t filter, int64_t y) {
      out.reals[y] += in[0]->reals[x] * in[1]->reals[filter];
    });
  }
  void convolved_image_gradient() {
    for_each_product([&](int64_t x, int64_t filter, int64_t y) {
      out.reals[x] += in[2]->reals[y] * in[1]->reals[filter];
    });
  }
  void image_filters_gradient() {
    for_each_product([&](int64_t x, int64_t filter, int64_t y) {
      out.reals[filter] += in[2]->reals[y] * in[0]->reals[x];
    });
  }
  void max_pool() {
    for_each_maximum([&](int64_t x, int64_t y) { out.reals[y] = in[0]->reals[x]; });
  }
  void max_pool_gradient() {
    for_each_maximum([&](int64_t x, int64_t y) { out.reals[x] += in[1]->reals[y]; });
  }

 private:
  /// Calls `use(pixel, tap)` for each place of a window that lies within the image.
  template <typename Use>
  static void for_each_tap(const ops::ImageWindows& sizes, int64_t result_pixel, const Use& use) {
    const int64_t line = result_pixel / sizes.result_width();
    const int64_t top = line % sizes.result_height() * sizes.stride - sizes.padding;
    const int64_t left = result_pixel % sizes.result_width() * sizes.stride - sizes.padding;
    for (int64_t tap = 0; tap < sizes.window * sizes.window; ++tap) {
      const int64_t y = top + tap / sizes.window;
      const int64_t x = left + tap % sizes.window;
      if (y < 0 || y >= sizes.height || x < 0 || x >= sizes.width) continue;
      use((line / sizes.result_height() * sizes.height + y) * sizes.width + x, tap);
    }
  }

  int64_t result_pixels(const ops::ImageWindows& sizes) const {
    return in[0]->shape[0].size * sizes.result_height() * sizes.result_width();
  }

  /// Calls `use` with the positions in the images, the filters and the result.
  template <typename Use>
  void for_each_product(const Use& use) const {
    const ops::ImageWindows sizes(in[0]->shape, in[1]->shape, attributes);
    const int64_t depth = sizes.channels / sizes.groups;
    const int64_t width = sizes.outputs / sizes.groups;
    for (int64_t result = 0; result < result_pixels(sizes); ++result) {
      for_each_tap(sizes, result, [&](int64_t pixel, int64_t tap) {
        for (int64_t channel = 0; channel < sizes.channels; ++channel) {
          const int64_t filters = (tap * depth + channel % depth) * sizes.outputs;
          const int64_t first = channel / depth * width;
          for (int64_t output = first; output < first + width; ++output) {
            use(pixel * sizes.channels + channel, filters + output,
                result * sizes.outputs + output);
          }
        }
      });
    }
  }

  /// Calls `use` with the positions in the images and in the result.
  template <typename Use>
  void for_each_maximum(const Use& use) const {
    const ops::ImageWindows sizes(in[0]->shape, {}, attributes);
    for (int64_t result = 0; result < result_pixels(sizes) * sizes.channels; ++result) {
      int64_t best = -1;
      for_each_tap(sizes, result / sizes.channels, [&](int64_t pixel, int64_t /*tap*/) {
        const int64_t at = pixel * sizes.channels + result % sizes.channels;
        const auto x = in[0]->reals[at];
        if (best < 0 || x > in[0]->reals[best] || std::isnan(x)) best = at;
      });
      use(best, result);
    }
  }
};

}  // namespace scull::reference
