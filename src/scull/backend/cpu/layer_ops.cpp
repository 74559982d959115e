#include "scull/backend/cpu/layer_ops.h"

#include <algorithm>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/backend/cpu/layer_ops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

#include "scull/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {
namespace {

using cpu::Columns;
using ops::DropRule;
using Vector = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;

HWY_INLINE Vector squash(Vector z) { return hn::IfThenElse(hn::IsNaN(z), z, hn::Tanh(kTag, z)); }

void hyperbolic_tangent(const float* x, int64_t count, float* out) {
  for_each_vector<float>(count, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    lanes.store(squash(lanes.load(x + i)), out + i);
  });
}

HWY_INLINE Vector exponential(Vector z) {
  // Smaller powers would be subnormal, which is slow in every product that follows.
  const Vector least = hn::Set(kTag, -60.0F);
  return hn::IfThenElse(hn::IsNaN(z), z,
                        hn::IfThenZeroElse(hn::Lt(z, least), hn::Exp(kTag, hn::Max(z, least))));
}

void softmax(const float* x, int64_t rows, int64_t width, bool logarithm, float* out) {
  for (int64_t row = 0; row < rows; ++row, x += width, out += width) {
    const Vector largest = hn::Set(kTag, *std::max_element(x, x + width));
    Vector sums = hn::Zero(kTag);
    for_each_vector<float>(width, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      const Vector z = hn::Sub(lanes.load(x + i), largest);
      const Vector power = exponential(z);
      sums = hn::Add(sums,
                     hn::IfThenElseZero(hn::FirstN(kTag, std::min<int64_t>(width - i, 64)), power));
      lanes.store(logarithm ? z : power, out + i);
    });
    const float total = hn::GetLane(hn::SumOfLanes(kTag, sums));
    const Vector factor = hn::Set(kTag, logarithm ? 1 : 1 / total);
    const Vector shift = hn::Set(kTag, logarithm ? -std::log(total) : 0);
    for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      lanes.store(hn::MulAdd(lanes.load(out + i), factor, shift), out + i);
    });
  }
}

void drop(const DropRule& rule, const float* x, const int32_t* keys, int64_t rows, int64_t width,
          float* out) {
  const hn::RebindToUnsigned<decltype(kTag)> words;
  const hn::RebindToSigned<decltype(kTag)> integers;
  const auto first_steps = hn::Mul(hn::Iota(words, 0), hn::Set(words, DropRule::kStep));
  const auto stride = hn::Set(words, static_cast<uint32_t>(hn::Lanes(kTag) * DropRule::kStep));
  const auto threshold = hn::Set(integers, rule.threshold);
  const Vector factor = hn::Set(kTag, static_cast<float>(rule.factor));
  const Vector floor = hn::Set(kTag, rule.with_relu ? 0 : -INFINITY);
  for (int64_t row = 0; row < rows; ++row, x += width, out += width) {
    auto counters = hn::Add(first_steps, hn::Set(words, rule.row_start(keys[row])));
    for_each_vector<float>(width, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      auto bits = hn::Xor(counters, hn::ShiftRight<16>(counters));
      bits = hn::Mul(bits, hn::Set(words, DropRule::kFirstFactor));
      bits = hn::Xor(bits, hn::ShiftRight<13>(bits));
      bits = hn::Mul(bits, hn::Set(words, DropRule::kSecondFactor));
      bits = hn::ShiftRight<1>(hn::Xor(bits, hn::ShiftRight<16>(bits)));
      counters = hn::Add(counters, stride);
      const auto dropped = hn::RebindMask(kTag, hn::Lt(hn::BitCast(integers, bits), threshold));
      const Vector z = lanes.load(x + i);
      lanes.store(hn::IfThenZeroElse(hn::Or(dropped, hn::Lt(z, floor)), hn::Mul(z, factor)),
                  out + i);
    });
  }
}

void scale_columns(const float* shift, Columns first, Columns second, int64_t rows, int64_t width,
                   float* out) {
  for (int64_t row = 0; row < rows; ++row, out += width) {
    const float* x = first.rows + row * first.stride;
    const float* y = second.rows == nullptr ? nullptr : second.rows + row * second.stride;
    for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      Vector sum =
          hn::MulAdd(lanes.load(x + i), lanes.load(first.per_column + i), lanes.load(shift + i));
      if (y != nullptr) sum = hn::MulAdd(lanes.load(y + i), lanes.load(second.per_column + i), sum);
      lanes.store(sum, out + i);
    });
  }
}

void add_centred_products(Columns a, Columns b, int64_t rows, int64_t width, float* out) {
  // A few rows at once: enough to spare `out`, and few enough for the prefetcher to follow.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t begin = 0; begin < rows; begin += kRowsAtOnce) {
    const int64_t end = std::min(rows, begin + kRowsAtOnce);
    for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      const Vector a_centre = lanes.load(a.per_column + i);
      const Vector b_centre = lanes.load(b.per_column + i);
      Vector sum = hn::Zero(kTag);
      for (int64_t row = begin; row < end; ++row) {
        sum = hn::MulAdd(hn::Sub(lanes.load(a.rows + row * a.stride + i), a_centre),
                         hn::Sub(lanes.load(b.rows + row * b.stride + i), b_centre), sum);
      }
      lanes.store(hn::Add(lanes.load(out + i), sum), out + i);
    });
  }
}

void small_product(const cpu::SmallProduct& product, const float* a, const float* b, float* out) {
  const cpu::SmallProduct p = product;
  for (int64_t row = 0; row < p.rows; row += 4) {
    // Four rows share each load of `b`. Past the end, the last row is computed again.
    const int64_t row1 = std::min(row + 1, p.rows - 1);
    const int64_t row2 = std::min(row + 2, p.rows - 1);
    const int64_t row3 = std::min(row + 3, p.rows - 1);
    for_each_vector<float>(p.columns, [=](int64_t j, auto lanes) SCULL_INLINE_LAMBDA {
      Vector sum0 = hn::Zero(kTag);
      Vector sum1 = sum0;
      Vector sum2 = sum0;
      Vector sum3 = sum0;
      for (int64_t k = 0; k < p.depth; ++k) {
        const Vector right = lanes.load(b + k * p.columns + j);
        const float* left = a + k * p.a_depth_step;
        sum0 = hn::MulAdd(hn::Set(kTag, left[row * p.a_row_step]), right, sum0);
        sum1 = hn::MulAdd(hn::Set(kTag, left[row1 * p.a_row_step]), right, sum1);
        sum2 = hn::MulAdd(hn::Set(kTag, left[row2 * p.a_row_step]), right, sum2);
        sum3 = hn::MulAdd(hn::Set(kTag, left[row3 * p.a_row_step]), right, sum3);
      }
      lanes.store(sum0, out + row * p.columns + j);
      lanes.store(sum1, out + row1 * p.columns + j);
      lanes.store(sum2, out + row2 * p.columns + j);
      lanes.store(sum3, out + row3 * p.columns + j);
    });
  }
}

/// The products from `i` on, with minus infinity for all but rivals.
template <typename Lanes>
HWY_INLINE Vector load_rivals(const cpu::Rivals& rivals, int64_t i, Lanes lanes) {
  const auto is_own = hn::Eq(lanes.load(rivals.groups + i), hn::Set(kTag, rivals.own_group));
  const auto is_rival =
      hn::AndNot(is_own, hn::FirstN(kTag, std::min<int64_t>(rivals.count - i, 64)));
  return hn::IfThenElse(is_rival, lanes.load(rivals.products + i), hn::Set(kTag, -INFINITY));
}

float largest_rival(const cpu::Rivals& rivals) {
  Vector largest = hn::Set(kTag, -INFINITY);
  for_each_vector<float>(rivals.count, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    largest = hn::Max(largest, load_rivals(rivals, i, lanes));
  });
  return hn::GetLane(hn::MaxOfLanes(kTag, largest));
}

float exponentiate(const cpu::Rivals& row, float shift) {
  const cpu::Rivals rivals = row;
  Vector sums = hn::Zero(kTag);
  for_each_vector<float>(rivals.count, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector power = exponential(hn::Sub(load_rivals(rivals, i, lanes), hn::Set(kTag, shift)));
    sums = hn::Add(sums, power);
    lanes.store(power, rivals.products + i);
  });
  return hn::GetLane(hn::SumOfLanes(kTag, sums));
}

/// The pixels of one window that lie within the image.
struct PooledWindow {
  int64_t start;
  int64_t lines;
  int64_t line_floats;
  int64_t line_stride;
  int64_t channels;

  template <typename Use>
  HWY_INLINE void for_each_pixel(int64_t channel, const Use& use) const {
    for (int64_t line = 0, first = start + channel; line < lines; ++line, first += line_stride) {
      for (int64_t at = first; at < first + line_floats; at += channels) use(at);
    }
  }
};

HWY_INLINE void pool_window(PooledWindow window, const float* images, const float* incoming,
                            float* out) {
  for_each_vector<float>(window.channels, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    Vector largest = lanes.load(images + window.start + i);
    window.for_each_pixel(i, [&](int64_t at) SCULL_INLINE_LAMBDA {
      const Vector x = lanes.load(images + at);
      largest = hn::IfThenElse(hn::Or(hn::Gt(x, largest), hn::IsNaN(x)), x, largest);
    });
    if (incoming == nullptr) return lanes.store(largest, out + i);
    Vector unclaimed = lanes.load(incoming + i);
    window.for_each_pixel(i, [&](int64_t at) SCULL_INLINE_LAMBDA {
      const auto wins = hn::Eq(lanes.load(images + at), largest);
      lanes.store(hn::Add(lanes.load(out + at), hn::IfThenElseZero(wins, unclaimed)), out + at);
      unclaimed = hn::IfThenZeroElse(wins, unclaimed);
    });
  });
}

void max_pool(const ops::ImageWindows& given, int64_t rows, const float* images,
              const float* incoming, float* out) {
  const ops::ImageWindows sizes = given;
  const int64_t channels = sizes.channels;
  const int64_t line_stride = sizes.width * channels;
  const auto reach = [&](int64_t place, int64_t size) {
    const int64_t first = place * sizes.stride - sizes.padding;
    return std::pair(std::max<int64_t>(first, 0), std::min(first + sizes.window, size));
  };
  for (int64_t row = 0, result = 0; row < rows; ++row) {
    const int64_t image = row * sizes.height * line_stride;
    if (incoming != nullptr) std::fill_n(out + image, sizes.height * line_stride, 0.0F);
    for (int64_t y = 0, height = sizes.result_height(); y < height; ++y) {
      const auto [top, bottom] = reach(y, sizes.height);
      for (int64_t x = 0, width = sizes.result_width(); x < width; ++x, result += channels) {
        const auto [left, right] = reach(x, sizes.width);
        const PooledWindow window{image + top * line_stride + left * channels, bottom - top,
                                  (right - left) * channels, line_stride, channels};
        incoming == nullptr ? pool_window(window, images, nullptr, out + result)
                            : pool_window(window, images, incoming + result, out);
      }
    }
  }
}

cpu::LogitSums sum_logits(const float* x, int64_t count) {
  const auto first = [=](int64_t i) SCULL_INLINE_LAMBDA {
    return hn::FirstN(kTag, std::min<int64_t>(count - i, 64));
  };
  Vector largest = hn::Set(kTag, x[0]);
  Vector sums = hn::Zero(kTag);
  for_each_vector<float>(count, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector z = lanes.load(x + i);
    largest = hn::IfThenElse(first(i), hn::Max(largest, z), largest);
    sums = hn::Add(sums, z);
  });
  largest = hn::MaxOfLanes(kTag, largest);
  Vector powers = hn::Zero(kTag);
  for_each_vector<float>(count, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector power = exponential(hn::Sub(lanes.load(x + i), largest));
    powers = hn::Add(powers, hn::IfThenElseZero(first(i), power));
  });
  return {hn::GetLane(largest) + std::log(hn::GetLane(hn::SumOfLanes(kTag, powers))),
          hn::GetLane(hn::SumOfLanes(kTag, sums))};
}

void scale_shares(const float* x, int64_t count, float log_total, float factor, float offset,
                  float* out) {
  for_each_vector<float>(count, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector share = exponential(hn::Sub(lanes.load(x + i), hn::Set(kTag, log_total)));
    lanes.store(hn::MulAdd(share, hn::Set(kTag, factor), hn::Set(kTag, offset)), out + i);
  });
}

HWY_INLINE Vector gate(Vector logit) {
  const Vector one = hn::Set(kTag, 1);
  const Vector power = exponential(hn::Neg(hn::Abs(logit)));
  return hn::Div(hn::IfThenElse(hn::Lt(logit, hn::Zero(kTag)), power, one), hn::Add(one, power));
}

void lstm_forward(const cpu::LstmToken& given, float* trace) {
  const cpu::LstmToken token = given;
  const int64_t width = token.width;
  for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const auto logit = [&](int64_t part) SCULL_INLINE_LAMBDA {
      const int64_t at = part * width + i;
      return hn::Add(lanes.load(token.given + at), lanes.load(token.recurrence + at));
    };
    const Vector admitted = gate(logit(0));
    const Vector kept = gate(logit(1));
    const Vector candidate = squash(logit(2));
    const Vector shown = gate(logit(3));
    const Vector cell =
        hn::MulAdd(kept, lanes.load(token.previous_cell + i), hn::Mul(admitted, candidate));
    lanes.store(hn::Mul(shown, squash(cell)), trace + i);
    lanes.store(cell, trace + width + i);
    lanes.store(admitted, trace + 2 * width + i);
    lanes.store(kept, trace + 3 * width + i);
    lanes.store(candidate, trace + 4 * width + i);
    lanes.store(shown, trace + 5 * width + i);
  });
}

HWY_INLINE Vector through_gate(Vector gradient, Vector y) {
  return hn::Mul(gradient, hn::NegMulAdd(y, y, y));
}

HWY_INLINE Vector through_squash(Vector gradient, Vector y) {
  return hn::NegMulAdd(hn::Mul(gradient, y), y, gradient);
}

void lstm_backward(const cpu::LstmToken& given, const float* trace, float* of_cell,
                   float* of_inputs) {
  const cpu::LstmToken token = given;
  const int64_t width = token.width;
  for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector squashed = squash(lanes.load(trace + width + i));
    const Vector admitted = lanes.load(trace + 2 * width + i);
    const Vector kept = lanes.load(trace + 3 * width + i);
    const Vector candidate = lanes.load(trace + 4 * width + i);
    const Vector shown = lanes.load(trace + 5 * width + i);
    const Vector of_state = hn::Add(lanes.load(token.given + i), lanes.load(token.recurrence + i));
    const Vector total =
        hn::Add(lanes.load(of_cell + i), through_squash(hn::Mul(of_state, shown), squashed));
    float* out = of_inputs + i;
    lanes.store(through_gate(hn::Mul(total, candidate), admitted), out);
    lanes.store(through_gate(hn::Mul(total, lanes.load(token.previous_cell + i)), kept),
                out + width);
    lanes.store(through_squash(hn::Mul(total, admitted), candidate), out + 2 * width);
    lanes.store(through_gate(hn::Mul(of_state, squashed), shown), out + 3 * width);
    lanes.store(hn::Mul(total, kept), of_cell + i);
  });
}

}  // namespace

const cpu::LayerOps* layer_ops_table() {
  static constexpr cpu::LayerOps kTable{
      .tanh = hyperbolic_tangent,
      .softmax = softmax,
      .drop = drop,
      .scale_columns = scale_columns,
      .add_centred_products = add_centred_products,
      .small_product = small_product,
      .largest_rival = largest_rival,
      .exponentiate = exponentiate,
      .max_pool = max_pool,
      .sum_logits = sum_logits,
      .scale_shares = scale_shares,
      .lstm_forward = lstm_forward,
      .lstm_backward = lstm_backward,
  };
  return &kTable;
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {

HWY_EXPORT(layer_ops_table);

const cpu::LayerOps& cpu::layer_ops() {
  static const LayerOps* const kChosen = HWY_DYNAMIC_DISPATCH(layer_ops_table)();
  return *kChosen;
}

}  // namespace scull
#endif
