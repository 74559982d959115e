#pragma once

#include <cstdint>

#include "scull/graph/graph.h"

/// Images are [batch, height, width, channels].
namespace scull::ops {

struct Sliding {
  int64_t stride = 1;
  /// On each side.
  int64_t padding = 0;
};

/// `filters` is [window, window, channels / groups, outputs]. Each group of channels makes its own
/// equal part of the outputs. The padding is zeros.
Value convolve_image(Value x, Value filters, Sliding sliding = {});

/// Each channel's largest value in each window. The padding does not count, and NaN wins.
Value max_pool(Value x, int64_t window, Sliding sliding);

/// Each channel's mean over the whole image: [batch, channels].
Value mean_of_pixels(Value x);

/// The sizes of a convolution or a pooling, or of one of their gradients.
struct ImageWindows {
  /// `filters` is empty for a pooling.
  ImageWindows(const Shape& images, const Shape& filters, const Attributes& attributes);

  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t window;
  int64_t stride;
  int64_t padding;
  int64_t groups;
  int64_t outputs;

  int64_t result_height() const { return (height + 2 * padding - window) / stride + 1; }
  int64_t result_width() const { return (width + 2 * padding - window) / stride + 1; }

  auto operator<=>(const ImageWindows&) const = default;
};

}  // namespace scull::ops
