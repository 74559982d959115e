#pragma once

#include <cmath>

#include "scull/cuda/kernels/body.h"
#include "scull/graph/ops/drop_rule.h"

/// The operators that choose a position.
namespace scull::gpu {

/// The rows that real numbers count to from 1, as `rows_at` has it; -1 for none.
struct CountToRows {
  int64_t count;
  const float* numbers;
  int64_t rows;
  int32_t* out;

  SCULL_ANYWHERE void operator()(int64_t i) const {
    const float row = numbers[i] - 1;
    const bool is_row = row >= 0 && row < static_cast<float>(rows) && row == floorf(row);
    out[i] = is_row ? static_cast<int32_t>(row) : -1;
  }
};

struct DrawIndex {
  int64_t count;
  const int32_t* indices;
  const int32_t* keys;
  Divisor per_key;
  uint32_t stream;
  /// There are `rows` to draw from, times `*extent` unless that is null.
  int64_t rows;
  const int32_t* extent;
  int32_t* out;

  SCULL_ANYWHERE void operator()(int64_t i) const {
    const auto [example, position] = per_key.split(i);
    const int64_t choices = extent == nullptr ? rows : rows * *extent;
    out[i] = indices[i] < 0 ? -1 : ops::drawn_row(stream, keys[example], position, choices);
  }
};

struct TimeOfMaximum {
  int64_t count;
  const float* x;
  const float* mask;
  int64_t length;
  Divisor width;
  float* out;

  SCULL_ANYWHERE void operator()(int64_t i) const {
    const auto [row, column] = width.split(i);
    float peak = 0;
    int64_t time = 0;
    for (int64_t position = 0; position < length; ++position) {
      const int64_t token = row * length + position;
      const float value = x[token * width.value + column];
      if (mask[token] > 0 && (time == 0 || value > peak || std::isnan(value))) {
        peak = value;
        time = position + 1;
      }
    }
    out[i] = static_cast<float>(time);
  }
};

/// The sizes of a convolution or a pooling over images of [batch, height, width, channels].
struct Windows {
  int32_t batch, height, width, channels;
  int32_t window, stride, padding, groups;
  int32_t result_height, result_width, outputs;

  bool operator==(const Windows&) const = default;

  struct Place {
    int32_t image, y, x, channel;
  };
  SCULL_ANYWHERE Place place(int32_t i, int32_t lines, int32_t columns) const {
    const int32_t pixel = i / channels;
    return {pixel / columns / lines, pixel / columns % lines, pixel % columns, i % channels};
  }
  /// Where the first largest value lies, in the window of that place of the result.
  SCULL_ANYWHERE int32_t maximum(const float* images, Place at) const {
    const int32_t top = at.y * stride - padding;
    const int32_t left = at.x * stride - padding;
    int32_t best = -1;
    for (int32_t y = top < 0 ? 0 : top; y < top + window && y < height; ++y) {
      for (int32_t x = left < 0 ? 0 : left; x < left + window && x < width; ++x) {
        const int32_t tap = ((at.image * height + y) * width + x) * channels + at.channel;
        if (best < 0 || images[tap] > images[best] || std::isnan(images[tap])) best = tap;
      }
    }
    return best;
  }
};

struct MaxPool {
  int64_t count;
  Windows sizes;
  const float* images;
  float* out;

  SCULL_ANYWHERE void operator()(int64_t i) const {
    out[i] = images[sizes.maximum(images, sizes.place(i, sizes.result_height, sizes.result_width))];
  }
};

/// Each value asks the windows that cover it, so that no two threads write one place.
struct MaxPoolGradient {
  int64_t count;
  Windows sizes;
  const float* images;
  const float* incoming;
  float* out;

  SCULL_ANYWHERE void operator()(int64_t i) const {
    const auto [image, row, column, channel] = sizes.place(i, sizes.height, sizes.width);
    float total = 0;
    for (int32_t y = first(row); y <= last(row) && y < sizes.result_height; ++y) {
      for (int32_t x = first(column); x <= last(column) && x < sizes.result_width; ++x) {
        if (sizes.maximum(images, {image, y, x, channel}) != i) continue;
        const int32_t pixel = (image * sizes.result_height + y) * sizes.result_width + x;
        total += incoming[pixel * sizes.channels + channel];
      }
    }
    out[i] = total;
  }

 private:
  SCULL_ANYWHERE int32_t first(int32_t along) const {
    const int32_t beyond = along + sizes.padding - sizes.window;
    return beyond < 0 ? 0 : beyond / sizes.stride + 1;
  }
  SCULL_ANYWHERE int32_t last(int32_t along) const {
    return (along + sizes.padding) / sizes.stride;
  }
};

}  // namespace scull::gpu
