#include <algorithm>
#include <vector>

#include "scull/backend/cpu/kernel.h"
#include "scull/backend/cpu/sequence_ops.h"
#include "scull/backend/cpu/vector_ops.h"
#include "scull/base/registry.h"

// Every result but the weights' gradient has rows, so that its share is always everything.
namespace scull::cpu::sequence_kernels {
namespace {

/// The sizes of a batch of sequences.
struct Sequences {
  int64_t length;
  int64_t width;

  explicit Sequences(const Shape& shape) : length(shape[1].size), width(shape[2].size) {}

  int64_t row_floats() const { return length * width; }

  /// From the first two inputs.
  Sequence row(const Call& call, int64_t index) const {
    return {call.in(0) + index * row_floats(), call.in(1) + index * length, length, width};
  }
};

template <auto SequenceOps::* kPool>
Kernel pool(const KernelSpec& spec) {
  return {[x = Sequences(spec.shape(0))](const Call& call) {
    for (int64_t row = 0; row < call.batch_rows; ++row) {
      (sequence_ops().*kPool)(x.row(call, row), call.out + row * x.width);
    }
  }};
}

Kernel take_at_times(const KernelSpec& spec) {
  return {[x = Sequences(spec.shape(0))](const Call& call) {
    for (int64_t row = 0, at = 0; row < call.batch_rows; ++row) {
      for (int64_t i = 0; i < x.width; ++i, ++at) {
        const int64_t t = position_at(call.in(1)[at], x.length);
        call.out[at] = t < 0 ? 0 : call.in(0)[row * x.row_floats() + t * x.width + i];
      }
    }
  }};
}

Kernel put_at_times(const KernelSpec& spec) {
  return {[x = Sequences(spec.shape(0))](const Call& call) {
    for (int64_t row = 0, at = 0; row < call.batch_rows; ++row) {
      float* out = call.out + row * x.row_floats();
      std::fill_n(out, x.row_floats(), 0.0F);
      for (int64_t i = 0; i < x.width; ++i, ++at) {
        const int64_t t = position_at(call.in(1)[at], x.length);
        if (t >= 0) out[t * x.width + i] = call.in(2)[at];
      }
    }
  }};
}

/// Convolutions work on one row at a time, packed into scratch memory between margins of zeros.
struct Convolutions {
  Sequences x;
  std::vector<Filter> filters;
  int64_t channels = 0;
  int64_t weight_floats = 0;
  /// In floats, and in whole cache lines.
  int64_t margin = 0;

  explicit Convolutions(const Shape& sequences) : x(sequences) {}

  Convolutions(const Shape& sequences, const KernelSpec& spec, size_t first_weight) : x(sequences) {
    for (size_t input = first_weight; input < spec.node.inputs.size(); ++input) {
      add(spec.shape(input));
    }
  }

  void add(const Shape& weight) {
    filters.push_back({x.width, weight[0].size, weight[1].size});
    channels += weight[1].size;
    weight_floats += product(weight).size;
    margin = std::max(margin, round_up(lead(filters.back()), kLineFloats));
  }

  /// How far before its token a window starts.
  static int64_t lead(const Filter& filter) {
    return filter.depth / filter.width / 2 * filter.width;
  }

  int64_t packed_floats() const {
    return round_up(2 * margin + x.row_floats() + kPositionsReadAhead * x.width, kLineFloats);
  }

  /// The row up to its last token, with its vectors in the scratch memory.
  Sequence pack(const Call& call, int64_t index) const {
    Sequence row = x.row(call, index);
    row.length = sequence_ops().used_length(row.mask, row.length);
    float* tokens = call.scratch + margin;
    sequence_ops().copy_tokens(row, tokens);
    std::fill_n(tokens + row.length * x.width, margin, 0.0F);
    row.vectors = tokens;
    return row;
  }
};

Kernel peaks(const KernelSpec& spec) {
  const Convolutions all(spec.shape(0), spec, 2);
  const auto run = [all](const Call& call) {
    std::fill_n(call.scratch, all.packed_floats(), 0.0F);
    for (int64_t index = 0; index < call.batch_rows; ++index) {
      const Sequence row = all.pack(call, index);
      float* out = call.out + index * 2 * all.channels;
      size_t input = 2;
      for (const Filter& filter : all.filters) {
        Sequence windows = row;
        windows.vectors -= Convolutions::lead(filter);
        sequence_ops().convolution_peaks(windows, filter, call.in(input++), out,
                                         out + all.channels);
        out += filter.channels;
      }
    }
  };
  return {.run = run, .scratch_floats = all.packed_floats()};
}

Kernel peaks_input_gradient(const KernelSpec& spec) {
  const Convolutions all(spec.shape(), spec, 3);
  const auto run = [all](const Call& call) {
    float* const transposed = call.scratch + all.packed_floats();
    float* next = transposed;
    size_t input = 3;
    for (const Filter& filter : all.filters) {
      vector_ops().transpose(call.in(input++), filter.channels, filter.depth, filter.channels,
                             false, next, filter.depth);
      next += filter.depth * filter.channels;
    }
    float* const tokens = call.scratch + all.margin;
    const int64_t width = all.x.width;
    for (int64_t row = 0, channel = 0; row < call.batch_rows; ++row) {
      const float* mask = call.in(0) + row * all.x.length;
      const int64_t used = sequence_ops().used_length(mask, all.x.length);
      std::fill_n(call.scratch, 2 * all.margin + used * width, 0.0F);
      const float* by_channel = transposed;
      for (const Filter& filter : all.filters) {
        sequence_ops().add_to_windows(filter, used, call.in(1) + channel, call.in(2) + channel,
                                      by_channel, tokens - Convolutions::lead(filter));
        by_channel += filter.channels * filter.depth;
        channel += filter.channels;
      }
      float* out = call.out + row * all.x.row_floats();
      sequence_ops().copy_tokens({tokens, mask, used, width}, out);
      std::fill(out + used * width, out + all.x.row_floats(), 0.0F);
    }
  };
  return {.run = run, .scratch_floats = all.packed_floats() + all.weight_floats};
}

Kernel peaks_weight_gradient(const KernelSpec& spec) {
  Convolutions one(spec.shape(0));
  one.add(spec.shape());
  const auto run = [one](const Call& call) {
    const Range ours = call.share.of(one.channels, kLineFloats);
    Filter filter = one.filters[0];
    filter.channels = ours.size();
    float* const by_channel = call.scratch + one.packed_floats();
    std::fill_n(call.scratch, one.margin, 0.0F);
    std::fill_n(by_channel, filter.channels * filter.depth, 0.0F);
    for (int64_t index = 0; ours.size() > 0 && index < call.batch_rows; ++index) {
      const Sequence row = one.pack(call, index);
      const int64_t first = index * one.channels + ours.begin;
      sequence_ops().add_from_windows(filter, row.length, call.in(2) + first, call.in(3) + first,
                                      row.vectors - Convolutions::lead(filter), by_channel);
    }
    vector_ops().transpose(by_channel, filter.depth, filter.channels, filter.depth, call.accumulate,
                           call.out + ours.begin, one.channels);
  };
  return {.run = run,
          .can_accumulate = true,
          .scratch_floats = one.packed_floats() + one.weight_floats};
}

const Registration<KernelMaker> kKernels{
    {"sum_over_time", pool<&SequenceOps::weighted_sum>},
    {"time_of_maximum", pool<&SequenceOps::time_of_maximum>},
    {"take_at_times", take_at_times},
    {"put_at_times", put_at_times},
    {"convolution_peaks", peaks},
    {"convolution_peaks_input_gradient", peaks_input_gradient},
    {"convolution_peaks_weight_gradient", peaks_weight_gradient},
};

}  // namespace
}  // namespace scull::cpu::sequence_kernels
