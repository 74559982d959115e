#include "scull/graph/ops/sequence.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"

// A time is a token's position counted from 1, held as a real. 0 stands for no token.
namespace scull::ops {
namespace {

bool is_per_row(const Shape& shape, size_t rank) {
  return shape.size() == rank && shape[0] == batch_dim();
}

/// Checks `x` and the mask, which are the first two operands.
Type pooled_type(const Operands& in) {
  in.require(is_per_row(in.shape(0), 3) && in.shape(1) == Shape{batch_dim(), in.shape(0)[1]},
             "it needs vectors of [batch, length, width] and a number for each");
  return {{batch_dim(), in[0].size(2)}};
}

Value per_token(Value mask) { return reshape(mask, {batch_dim(), mask.size(1), 1}); }
Value per_column(Value x) { return reshape(x, {batch_dim(), 1, x.size(1)}); }
Value tokens_as_rows(Value x) { return reshape(x, {batch_dim(x.size(1)), x.size(2)}); }

Value without_padding(Value x, Value mask) {
  return keep_where_positive(x, broadcast(per_token(mask), x.shape()));
}

/// [batch, length, width], with each of `values` at its time and zeros elsewhere.
Value spread(Value values, Value times, int64_t length) {
  const int64_t width = times.size(1);
  const Value marks = one_hot(reshape(times + -1.0, {batch_dim(width), 1}), length);
  return swap_axes(reshape(marks, {batch_dim(), width, length}), 1) * per_column(values);
}

const Op& kSumOverTime = Ops::add({
    .name = "sum_over_time",
    .signature = "rr",
    .type = pooled_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input == 0) return per_token(result.input(1)) * per_column(incoming);
          return flatten_rows(sum(result.input(0) * per_column(incoming), 2));
        },
    .composition =
        [](const Operands& in) { return flatten_rows(sum(in[0] * per_token(in[1]), 1)); },
});

// Takes `x` and the mask. Gives the time of each column's first maximum.
const Op& kTimeOfMaximum = Ops::add({
    .name = "time_of_maximum",
    .signature = "rr",
    .type = pooled_type,
    .gradient = [](Value, Value, size_t) { return Value(); },
});

/// Checks `x`, and that each further operand has a number for each of its columns.
Type columns_type(const Operands& in) {
  in.require(is_per_row(in.shape(0), 3), "it needs vectors of [batch, length, width]");
  const Shape columns{batch_dim(), in[0].size(2)};
  for (const Value& other : in.inputs.subspan(1)) {
    in.require(other.shape() == columns, "each column needs one number");
  }
  return {columns};
}

// Takes `x` for its shape alone, a time per column, and the values to put there among zeros.
const Op& kPutAtTimes = Ops::add({
    .name = "put_at_times",
    .signature = "rrr",
    .type =
        [](const Operands& in) {
          columns_type(in);
          return Type{in.shape(0)};
        },
    .composition = [](const Operands& in) { return spread(in[2], in[1], in[0].size(1)); },
});

// Takes `x` and a time per column.
const Op& kTakeAtTimes = Ops::add({
    .name = "take_at_times",
    .signature = "rr",
    .type = columns_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input == 1) return Value();
          return result.graph().add(kPutAtTimes, {result.input(0), result.input(1), incoming});
        },
    .composition =
        [](const Operands& in) {
          return flatten_rows(sum(in[0] * spread(ones_like(in[1]), in[1], in[0].size(1)), 1));
        },
});

/// The channels of all the weights, which are the operands from `first` on.
int64_t count_channels(const Operands& in, size_t first, int64_t width) {
  int64_t channels = 0;
  for (const Value& weight : in.inputs.subspan(first)) {
    in.require(weight.shape().size() == 2 && weight.shape()[0].is_fixed() && width >= 1 &&
                   weight.size(0) % width == 0,
               "each weight needs a row per column of each token of its window");
    channels += weight.size(1);
  }
  return channels;
}

/// A row for each position, with the vectors of its window side by side.
Value windows_of(Value x, Value mask, int64_t window) {
  const Value padded = pad(without_padding(x, mask), 1, window / 2, (window - 1) / 2);
  std::vector<Value> taps(window);
  for (int64_t tap = 0; tap < window; ++tap) taps[tap] = slice(padded, 1, tap, tap + x.size(1));
  return tokens_as_rows(concat(taps, 2));
}

// Takes the mask, the times of the peaks, their gradients, and the weights.
const Op& kPeaksInputGradient = Ops::add({
    .name = "convolution_peaks_input_gradient",
    .signature = "rrrr+",
    .type =
        [](const Operands& in) {
          const int64_t width = in.attributes.integer("width");
          const Shape peaks{batch_dim(), count_channels(in, 3, width)};
          in.require(is_per_row(in.shape(0), 2) && in.shape(1) == peaks && in.shape(2) == peaks,
                     "each channel needs a time and a gradient");
          return Type{{batch_dim(), in[0].size(1), width}};
        },
    .composition =
        [](const Operands& in) {
          const int64_t length = in[0].size(1);
          const int64_t width = in.attributes.integer("width");
          const Value by_token = tokens_as_rows(spread(in[2], in[1], length));
          Value total;
          int64_t channel = 0;
          for (const Value& weight : in.inputs.subspan(3)) {
            const int64_t window = weight.size(0) / width;
            const Value ours = slice(by_token, 1, channel, channel + weight.size(1));
            const Value taps =
                reshape(matmul(ours, weight, {.b = true}), {batch_dim(), length, window * width});
            for (int64_t tap = 0; tap < window; ++tap) {
              const Value placed =
                  pad(slice(taps, 2, tap * width, (tap + 1) * width), 1, tap, window - 1 - tap);
              const Value part = slice(placed, 1, window / 2, window / 2 + length);
              total = total ? total + part : part;
            }
            channel += weight.size(1);
          }
          return without_padding(total, in[0]);
        },
});

// Takes `x`, the mask, and the times and gradients of one weight's peaks.
const Op& kPeaksWeightGradient = Ops::add({
    .name = "convolution_peaks_weight_gradient",
    .signature = "rrrr",
    .type =
        [](const Operands& in) {
          const Shape window{in.attributes.integer("window"), pooled_type(in).shape[1]};
          in.require(is_per_row(in.shape(2), 2) && in.shape(3) == in.shape(2),
                     "each channel needs a time and a gradient");
          return Type{{product(window), in[2].size(1)}};
        },
    .composition =
        [](const Operands& in) {
          const Value windows = windows_of(in[0], in[1], in.attributes.integer("window"));
          return matmul(windows, tokens_as_rows(spread(in[3], in[2], in[0].size(1))), {.a = true});
        },
});

Value peaks_gradient(Value result, Value incoming, size_t input) {
  if (input == 1) return {};
  Graph& graph = result.graph();
  const int64_t channels = result.size(1) / 2;
  const int64_t width = result.input(0).size(2);
  const Value mask = result.input(1);
  if (input == 0) {
    const Value times = slice(result, 1, channels, 2 * channels);
    std::vector<Value> inputs{mask, times, slice(incoming, 1, 0, channels)};
    for (size_t weight = 2; weight < result.node().inputs.size(); ++weight) {
      inputs.push_back(result.input(weight));
    }
    return graph.add(kPeaksInputGradient, inputs, {{"width", width}});
  }
  int64_t begin = 0;
  for (size_t earlier = 2; earlier < input; ++earlier) begin += result.input(earlier).size(1);
  const int64_t end = begin + result.input(input).size(1);
  return graph.add(kPeaksWeightGradient,
                   {result.input(0), mask, slice(result, 1, channels + begin, channels + end),
                    slice(incoming, 1, begin, end)},
                   {{"window", result.input(input).size(0) / width}});
}

// Takes `x`, the mask and the weights. Gives each channel's maximum and then each one's time, so
// that the gradient need only visit the windows that won.
const Op& kPeaks = Ops::add({
    .name = "convolution_peaks",
    .signature = "rrr+",
    .type =
        [](const Operands& in) {
          return Type{{batch_dim(), 2 * count_channels(in, 2, pooled_type(in).shape[1].size)}};
        },
    .gradient = peaks_gradient,
    .composition =
        [](const Operands& in) {
          std::vector<Value> parts;
          for (const Value& weight : in.inputs.subspan(2)) {
            const Value windows = windows_of(in[0], in[1], weight.size(0) / in[0].size(2));
            parts.push_back(
                reshape(matmul(windows, weight), {batch_dim(), in[0].size(1), weight.size(1)}));
          }
          const Value all = concat(parts, 2);
          return concat({max_over_time(all, in[1]), in.graph.add(kTimeOfMaximum, {all, in[1]})}, 1);
        },
});

const Op& kAttentionPool = Ops::add({
    .name = "attention_pool",
    .signature = "rrrrr",
    .type =
        [](const Operands& in) {
          Type type = pooled_type(in);
          in.require(in.shape(3).size() == 1 &&
                         in.shape(2) == Shape{type.shape[1], in.shape(3)[0]} &&
                         in.shape(4) == Shape{in.shape(3)[0], 1},
                     "the weight must be [width, n], the bias [n] and the query [n, 1]");
          return type;
        },
    .composition =
        [](const Operands& in) {
          // Far enough below any score that the softmax gives padding exactly 0.
          constexpr double kDepth = 1e30;
          const Value mask = in[1];
          const Value hidden = tanh(matmul(tokens_as_rows(in[0]), in[2]) + in[3]);
          const Value scores = flatten_rows(matmul(hidden, in[4]));
          const Value shares = softmax(scores + kDepth * (is_positive(mask) + -1.0));
          return sum_over_time(in[0], keep_where_positive(shares, mask));
        },
});

/// `1 / max(sqrt(squares), 1e-8)`.
Value inverse_length(Value squares) {
  constexpr double kLeastSquare = 1e-16;
  return power(relu(squares + -kLeastSquare) + kLeastSquare, -0.5);
}

}  // namespace

Value sum_over_time(Value x, Value factors) { return x.graph().add(kSumOverTime, {x, factors}); }

Value max_over_time(Value x, Value mask) {
  return x.graph().add(kTakeAtTimes, {x, x.graph().add(kTimeOfMaximum, {x, mask})});
}

// The bias and tanh keep the order of a channel's values, so they can wait for the maximum.
Value convolve_and_pool(Value x, Value mask, const std::vector<Value>& weights, Value bias) {
  std::vector<Value> inputs{x, mask};
  inputs.insert(inputs.end(), weights.begin(), weights.end());
  const Value peaks = x.graph().add(kPeaks, inputs);
  const int64_t channels = peaks.size(1) / 2;
  const Value pooled = tanh(slice(peaks, 1, 0, channels) + bias);
  return keep_where_positive(pooled, slice(peaks, 1, channels, 2 * channels));
}

Value attention_pool(Value x, Value mask, Value weight, Value bias, Value query) {
  return x.graph().add(kAttentionPool, {x, mask, weight, bias, query});
}

Value cosine(Value a, Value b) {
  const Value a_squares = sum(a * a, 1);
  const Value factor = inverse_length(a_squares * sum(b * b, 1));
  return sum(a * b, 1) * factor;
}

Value unit_rows(Value x) { return x * inverse_length(sum(x * x, 1)); }

}  // namespace scull::ops
