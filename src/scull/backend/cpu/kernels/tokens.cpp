#include <algorithm>
#include <cstring>

#include "scull/backend/cpu/kernel.h"
#include "scull/backend/cpu/layer_ops.h"
#include "scull/backend/cpu/sequence_ops.h"
#include "scull/backend/cpu/vector_ops.h"
#include "scull/graph/ops/drawn_rows.h"

// The operators of graph/ops/tokens.h on packed values. Every result has rows, so that its share is
// always everything.
namespace scull::cpu::tokens_kernels {
namespace {

/// A packed operand or result.
struct Packed {
  Count lines;
  int64_t width;

  Packed(const KernelSpec& spec, const Shape& shape)
      : lines(spec.count(shape[0])), width(product(shape, 1).size) {}

  int64_t tokens(const Call& call, int64_t row) const { return call.tokens(lines, row).size(); }
  /// The floats before the row's first.
  int64_t start(const Call& call, int64_t row) const {
    return call.tokens(lines, row).begin * width;
  }
};

/// Calls `body(call, row)` for each row.
template <typename Body>
Kernel by_row(Body body, int64_t scratch_floats = 0) {
  const auto run = [body](const Call& call) {
    for (int64_t row = 0; row < call.batch_rows; ++row) body(call, row);
  };
  return {.run = run, .scratch_floats = scratch_floats};
}

// It packs indices too, which are as wide as reals.
Kernel as_tokens(const KernelSpec& spec) {
  return by_row([out = Packed(spec, spec.shape()), row_floats = product(spec.shape(0)).size](
                    const Call& call, int64_t row) {
    std::memcpy(call.out + out.start(call, row), call.in(0) + row * row_floats,
                out.tokens(call, row) * out.width * sizeof(float));
  });
}

Kernel as_sequences(const KernelSpec& spec) {
  return by_row([x = Packed(spec, spec.shape(0)), row_floats = product(spec.shape()).size](
                    const Call& call, int64_t row) {
    float* out = call.out + row * row_floats;
    const float* tokens = call.in(0) + x.start(call, row);
    std::fill(std::copy_n(tokens, x.tokens(call, row) * x.width, out), out + row_floats, 0.0F);
  });
}

Kernel repeat_for_tokens(const KernelSpec& spec) {
  return by_row([out = Packed(spec, spec.shape())](const Call& call, int64_t row) {
    vector_ops().copy_rows(call.in(0) + row * out.width, 0, out.tokens(call, row), out.width,
                           call.out + out.start(call, row), out.width);
  });
}

Kernel sum_of_tokens(const KernelSpec& spec) {
  return by_row([x = Packed(spec, spec.shape(0))](const Call& call, int64_t row) {
    vector_ops().sum({1, x.tokens(call, row), x.width},
                     {call.in(0) + x.start(call, row), 0, x.width}, /*accumulate=*/false,
                     call.out + row * x.width);
  });
}

Kernel softmax_of_tokens(const KernelSpec& spec) {
  return by_row([x = Packed(spec, spec.shape())](const Call& call, int64_t row) {
    if (x.tokens(call, row) == 0) return;
    const int64_t start = x.start(call, row);
    layer_ops().softmax(call.in(0) + start, 1, x.tokens(call, row), /*logarithm=*/false,
                        call.out + start);
  });
}

Kernel move_tokens(const KernelSpec& spec) {
  return by_row([from = Packed(spec, spec.shape(0)), to = Packed(spec, spec.shape()),
                 by = spec.attributes().integer("by")](const Call& call, int64_t row) {
    const int64_t count = to.tokens(call, row);
    const int64_t begin = std::clamp<int64_t>(by, 0, count);
    const int64_t end = std::clamp(from.tokens(call, row) + by, begin, count);
    float* out = call.out + to.start(call, row);
    std::fill_n(out, begin * to.width, 0.0F);
    std::fill(out + end * to.width, out + count * to.width, 0.0F);
    if (begin == end) return;
    std::copy_n(call.in(0) + from.start(call, row) + (begin - by) * to.width,
                (end - begin) * to.width, out + begin * to.width);
  });
}

Kernel tokens_after(const KernelSpec& spec) {
  return by_row([out = Packed(spec, spec.shape())](const Call& call, int64_t row) {
    float* next = call.out + out.start(call, row);
    for (int64_t left = out.tokens(call, row); left-- > 0;) *next++ = static_cast<float>(left);
  });
}

Kernel drop_tokens(const KernelSpec& spec) {
  return by_row([x = Packed(spec, spec.shape()), rule = ops::DropRule(spec.attributes())](
                    const Call& call, int64_t row) {
    const int64_t start = x.start(call, row);
    layer_ops().drop(rule, call.in(0) + start, call.indices(1) + row, 1,
                     x.tokens(call, row) * x.width, call.out + start);
  });
}

/// The sizes of attention, from its two kinds of vector and its scores.
struct Heads {
  Packed queries;
  Packed keys;
  Packed scores;
  int64_t count;
  int64_t length;
  int64_t width;

  Heads(const KernelSpec& spec, const Shape& of_queries, const Shape& of_keys,
        const Shape& of_scores)
      : queries(spec, of_queries),
        keys(spec, of_keys),
        scores(spec, of_scores),
        count(of_scores[1].size),
        length(of_scores[2].size),
        width(keys.width / count) {}
};

Kernel token_dots(const KernelSpec& spec) {
  const Heads heads(spec, spec.shape(0), spec.shape(1), spec.shape());
  const auto body = [heads](const Call& call, int64_t row) {
    const int64_t queries = heads.queries.tokens(call, row);
    const int64_t keys = heads.keys.tokens(call, row);
    const int64_t stride = heads.keys.width;
    float* out = call.out + heads.scores.start(call, row);
    std::fill_n(out, queries * heads.scores.width, 0.0F);
    float* transposed = call.scratch;
    float* dots = transposed + heads.width * keys;
    for (int64_t head = 0; head < heads.count; ++head) {
      const float* vector = call.in(1) + heads.keys.start(call, row) + head * heads.width;
      vector_ops().transpose(vector, stride, keys, heads.width, false, transposed, keys);
      layer_ops().small_product({queries, keys, heads.width, stride, 1},
                                call.in(0) + heads.queries.start(call, row) + head * heads.width,
                                transposed, dots);
      vector_ops().copy_rows(dots, keys, queries, keys, out + head * heads.length,
                             heads.scores.width);
    }
  };
  return by_row(body, heads.length * (heads.width + spec.shape(2)[1].size));
}

/// From the keys to the queries, or the other way.
template <bool kToKeys>
Kernel mix_tokens(const KernelSpec& spec) {
  const Heads heads(spec, kToKeys ? spec.shape(1) : spec.shape(),
                    kToKeys ? spec.shape() : spec.shape(1), spec.shape(0));
  const Packed from = kToKeys ? heads.queries : heads.keys;
  const Packed to = kToKeys ? heads.keys : heads.queries;
  const int64_t row_step = kToKeys ? 1 : heads.scores.width;
  const int64_t depth_step = kToKeys ? heads.scores.width : 1;
  const auto body = [=](const Call& call, int64_t row) {
    const int64_t given = from.tokens(call, row);
    const int64_t made = to.tokens(call, row);
    const int64_t width = heads.width;
    float* vectors = call.scratch;
    float* mixed = vectors + given * width;
    for (int64_t head = 0; head < heads.count; ++head) {
      vector_ops().copy_rows(call.in(1) + from.start(call, row) + head * width, from.width, given,
                             width, vectors, width);
      layer_ops().small_product({made, width, given, row_step, depth_step},
                                call.in(0) + heads.scores.start(call, row) + head * heads.length,
                                vectors, mixed);
      vector_ops().copy_rows(mixed, width, made, width,
                             call.out + to.start(call, row) + head * width, to.width);
    }
  };
  return by_row(body, (heads.length + spec.shape(2)[1].size) * heads.width);
}

Kernel softmax_of_keys(const KernelSpec& spec) {
  return by_row([x = Packed(spec, spec.shape()), length = spec.shape()[2].size,
                 is_causal = spec.attributes().flag("causal")](const Call& call, int64_t row) {
    const int64_t queries = x.tokens(call, row);
    const int64_t keys = sequence_ops().used_length(call.in(2) + row * length, length);
    int64_t at = x.start(call, row);
    std::fill_n(call.out + at, queries * x.width, 0.0F);
    for (int64_t query = 0; keys > 0 && query < queries; ++query) {
      for (const int64_t end = at + x.width; at < end; at += length) {
        layer_ops().softmax(call.in(0) + at, 1, is_causal ? query + 1 : keys,
                            /*logarithm=*/false, call.out + at);
      }
    }
  });
}

Kernel draw_index(const KernelSpec& spec) {
  return by_row([count = spec.count(spec.shape(0)[0]), width = product(spec.shape()).size,
                 stream = static_cast<uint32_t>(spec.attributes().integer("stream"))](
                    const Call& call, int64_t row) {
    const int32_t* given = call.indices(1) + row * width;
    auto* out = reinterpret_cast<int32_t*>(call.out) + row * width;
    for (int64_t i = 0; i < width; ++i) {
      out[i] = given[i] < 0 ? -1 : ops::drawn_row(stream, call.indices(2)[row], i, call(count));
    }
  });
}

const Registration<KernelMaker> kKernels{
    {"as_tokens", as_tokens},
    {"as_sequences", as_sequences},
    {"repeat_for_tokens", repeat_for_tokens},
    {"sum_of_tokens", sum_of_tokens},
    {"softmax_of_tokens", softmax_of_tokens},
    {"move_tokens", move_tokens},
    {"tokens_after", tokens_after},
    {"drop_tokens", drop_tokens},
    {"token_dots", token_dots},
    {"mix_tokens", mix_tokens<false>},
    {"spread_tokens", mix_tokens<true>},
    {"softmax_of_keys", softmax_of_keys},
    {"draw_index", draw_index},
};

}  // namespace
}  // namespace scull::cpu::tokens_kernels
