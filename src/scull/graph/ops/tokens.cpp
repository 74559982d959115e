#include "scull/graph/ops/tokens.h"

#include <algorithm>

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/unit_axes.h"

// The compositions work on the padded arrays. backend/cpu/pack_tokens.cpp lists which operands of
// each operator are tokens.
namespace scull::ops {
namespace {

/// Checks the mask, and returns the first dimension of its tokens.
Dim lines_of(const Operands& in, size_t mask) {
  in.require(in.shape(mask).size() == 2 && in.shape(mask)[0] == batch_dim(),
             "a mask must be [batch, length]");
  return batch_dim(in[mask].size(1));
}

/// Checks that an operand holds that mask's tokens, and returns their width.
Dim token_width(const Operands& in, size_t tokens, size_t mask) {
  in.require(in.shape(tokens).size() == 2 && in.shape(tokens)[0] == lines_of(in, mask),
             "the tokens need a line for each position of their mask");
  return in.shape(tokens)[1];
}

Value only_tokens(Value x, Value mask) {
  return keep_where_positive(x, broadcast(unsqueeze(token_presence(mask), 2), x.shape()));
}

// Each position's number plus all that follow it in the row.
const Op& kSumToEnd = Ops::add({
    .name = "sum_to_end",
    .signature = "r",
    .type =
        [](const Operands& in) {
          lines_of(in, 0);
          return Type{in.shape(0)};
        },
    .composition =
        [](const Operands& in) {
          Value x = in[0];
          const int64_t length = x.size(1);
          for (int64_t reach = 1; reach < length; reach *= 2) {
            x = x + pad(slice(x, 1, reach, length), 1, 0, reach);
          }
          return x;
        },
});

/// [batch, length]: 1 at a row's last token, 2 at the one before, and 0 at padding.
Value ranks_from_end(Value mask) { return mask.graph().add(kSumToEnd, {token_presence(mask)}); }

// The softmax over those positions of the last axis where the second operand is positive.
const Op& kMaskedSoftmax = Ops::add({
    .name = "masked_softmax",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          in.require(in.shape(0).size() >= 2 && in.shape(0) == in.shape(1),
                     "the shapes must be equal, and have at least two axes");
          return Type{in.shape(0)};
        },
    .composition =
        [](const Operands& in) {
          // Far enough below any score that the softmax gives exactly 0.
          constexpr double kDepth = 1e30;
          const Value is_allowed = is_positive(in[1]);
          return keep_where_positive(softmax(in[0] + kDepth * (is_allowed + -1.0)), in[1]);
        },
});

const Op& kAsTokens = Ops::add({
    .name = "as_tokens",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          const Dim lines = lines_of(in, 1);
          const Shape& x = in.shape(0);
          in.require(x.size() == 3 && in.shape(1) == Shape{x[0], x[1]},
                     "it needs vectors of [batch, length, width] and a number for each");
          return Type{{lines, x[2]}};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return input == 0 ? as_sequences(incoming, result.input(1)) : Value();
        },
    .composition =
        [](const Operands& in) {
          return reshape(only_tokens(in[0], in[1]), {lines_of(in, 1), in[0].size(2)});
        },
});

Type sequences_type(const Operands& in) {
  const Dim width = token_width(in, 0, 1);
  return {{batch_dim(), in[1].size(1), width}};
}

const Op& kAsSequences = Ops::add({
    .name = "as_sequences",
    .signature = "rr",
    .type = sequences_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return input == 0 ? as_tokens(incoming, result.input(1)) : Value();
        },
    .composition =
        [](const Operands& in) {
          return only_tokens(reshape(in[0], sequences_type(in).shape), in[1]);
        },
});

const Op& kRepeat = Ops::add({
    .name = "repeat_for_tokens",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          const Dim lines = lines_of(in, 1);
          in.require(in.shape(0).size() == 2 && in.shape(0)[0] == batch_dim(),
                     "it needs a vector for each row");
          return Type{{lines, in[0].size(1)}};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return input == 0 ? sum_of_tokens(incoming, result.input(1)) : Value();
        },
    .composition =
        [](const Operands& in) {
          return as_tokens(unsqueeze(in[0], 1) * unsqueeze(token_presence(in[1]), 2), in[1]);
        },
});

const Op& kTokenSum = Ops::add({
    .name = "sum_of_tokens",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          const Dim width = token_width(in, 0, 1);
          return Type{{batch_dim(), width}};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return input == 0 ? repeat_for_tokens(incoming, result.input(1)) : Value();
        },
    .composition =
        [](const Operands& in) { return squeeze(sum(as_sequences(in[0], in[1]), 1), 1); },
});

const Op& kTokenSoftmax = Ops::add({
    .name = "softmax_of_tokens",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          in.require(token_width(in, 0, 1) == Dim(1), "each token needs one score");
          return Type{in.shape(0)};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input == 1) return Value();
          const Value mask = result.input(1);
          return result *
                 (incoming - repeat_for_tokens(sum_of_tokens(incoming * result, mask), mask));
        },
    .composition =
        [](const Operands& in) {
          const Value scores = squeeze(as_sequences(in[0], in[1]), 2);
          const Value shares = in.graph.add(kMaskedSoftmax, {scores, token_presence(in[1])});
          return as_tokens(unsqueeze(shares, 2), in[1]);
        },
});

const Op& kMove = Ops::add({
    .name = "move_tokens",
    .signature = "rrr",
    .type =
        [](const Operands& in) {
          const int64_t by = in.attributes.integer("by");
          in.require(by >= -INT16_MAX && by <= INT16_MAX, "the distance is too large");
          const Dim width = token_width(in, 0, 1);
          const Dim lines = lines_of(in, 2);
          return Type{{lines, width}};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input > 0) return Value();
          return move_tokens(incoming, result.input(2), result.input(1),
                             -result.attributes().integer("by"));
        },
    .composition =
        [](const Operands& in) {
          const int64_t by = in.attributes.integer("by");
          const int64_t begin = std::max<int64_t>(-by, 0);
          const int64_t end = begin + in[2].size(1);
          const Value padded = pad(as_sequences(in[0], in[1]), 1, begin + by, end);
          return as_tokens(slice(padded, 1, begin, end), in[2]);
        },
});

const Op& kAfter = Ops::add({
    .name = "tokens_after",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const Dim lines = lines_of(in, 0);
          return Type{{lines, 1}};
        },
    .gradient = [](Value, Value, size_t) { return Value(); },
    .composition =
        [](const Operands& in) {
          return as_tokens(unsqueeze(ranks_from_end(in[0]) + -1.0, 2), in[0]);
        },
});

/// From a line per position to a matrix per row and head: [heads * batch, length, n].
Value by_head(Value lines, Value mask, int64_t heads) {
  const int64_t length = mask.size(1);
  const int64_t width = product(lines.shape(), 1).size;
  const Value rows = as_sequences(reshape(lines, {lines.shape()[0], width}), mask);
  return reshape(swap_axes(reshape(rows, {batch_dim(), length, heads, width / heads}), 1),
                 {batch_dim(heads), length, width / heads});
}

/// The reverse, with the heads side by side.
Value by_token(Value matrices, Value mask) {
  const int64_t heads = matrices.size(0);
  const int64_t length = mask.size(1);
  const Value rows =
      swap_axes(reshape(matrices, {batch_dim(), heads, length, matrices.size(2)}), 1);
  return as_tokens(reshape(rows, {batch_dim(), length, heads * matrices.size(2)}), mask);
}

/// The keys' mask follows that of the queries.
void require_scores(const Operands& in, size_t mask) {
  const Dim lines = lines_of(in, mask);
  const Dim keys = lines_of(in, mask + 1);
  const Shape& scores = in.shape(0);
  in.require(scores.size() == 3 && scores[0] == lines && scores[2] == Dim(keys.size),
             "the scores must be [length * batch, heads, the keys' length]");
}

/// As `mix_tokens`, but each key gets the sum over the queries' vectors.
Value spread_tokens(Value scores, Value vectors, Value mask, Value key_mask);

Type dots_type(const Operands& in) {
  const int64_t heads = in.attributes.integer("heads");
  const Dim width = token_width(in, 0, 2);
  in.require(token_width(in, 1, 3) == width && heads >= 1 && width.size % heads == 0,
             "queries and keys must be equally wide, and have equal parts for the heads");
  return {{in.shape(0)[0], heads, in[3].size(1)}};
}

const Op& kDots = Ops::add({
    .name = "token_dots",
    .signature = "rrrr",
    .type = dots_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input > 1) return Value();
          return (input == 0 ? mix_tokens : spread_tokens)(incoming, result.input(1 - input),
                                                           result.input(2), result.input(3));
        },
    .composition =
        [](const Operands& in) {
          const int64_t heads = in.attributes.integer("heads");
          const Value queries = by_head(in[0], in[2], heads);
          const Value dots = batched_matmul(queries, by_head(in[1], in[3], heads), {.b = true});
          return reshape(by_token(dots, in[2]), dots_type(in).shape);
        },
});

/// From the tokens of one mask, by its operand's number, to those of the other.
template <size_t kFrom, size_t kTo>
Type mixed_type(const Operands& in) {
  require_scores(in, 2);
  const Dim width = token_width(in, 1, kFrom);
  in.require(width.size % in[0].size(1) == 0, "the vectors must have equal parts for the heads");
  return {{lines_of(in, kTo), width}};
}

template <size_t kFrom, size_t kTo>
Value plain_mix(const Operands& in) {
  const Value scores = by_head(in[0], in[2], in[0].size(1));
  const Value vectors = by_head(in[1], in[kFrom], in[0].size(1));
  return by_token(batched_matmul(scores, vectors, {.a = kFrom < kTo}), in[kTo]);
}

const Op& kSpread = Ops::add({
    .name = "spread_tokens",
    .signature = "rrrr",
    .type = mixed_type<2, 3>,
    .composition = plain_mix<2, 3>,
});

const Op& kMix = Ops::add({
    .name = "mix_tokens",
    .signature = "rrrr",
    .type = mixed_type<3, 2>,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input > 1) return Value();
          const Value scores = result.input(0);
          const Value mask = result.input(2);
          if (input == 1) return spread_tokens(scores, incoming, mask, result.input(3));
          return token_dots(incoming, result.input(1), mask, result.input(3), scores.size(1));
        },
    .composition = plain_mix<3, 2>,
});

Value spread_tokens(Value scores, Value vectors, Value mask, Value key_mask) {
  return mask.graph().add(kSpread, {scores, vectors, mask, key_mask});
}

/// [length * batch, the keys' length]: positive for the keys that each query may see.
Value visible_keys(Value mask, Value key_mask, bool is_causal) {
  if (!is_causal) return repeat_for_tokens(token_presence(key_mask), mask);
  const Value ranks = ranks_from_end(mask);
  const Value of_keys = unsqueeze(ranks, 1);
  return as_tokens(of_keys - unsqueeze(ranks, 2) + 1.0, mask);
}

const Op& kSoftmaxOfKeys = Ops::add({
    .name = "softmax_of_keys",
    .signature = "rrr",
    .type =
        [](const Operands& in) {
          require_scores(in, 1);
          in.require(!in.attributes.flag("causal") || in[1].id() == in[2].id(),
                     "causal attention stays within one sequence");
          return Type{in.shape(0)};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return input == 0 ? result * (incoming - sum(incoming * result, 2)) : Value();
        },
    .composition =
        [](const Operands& in) {
          const Value visible =
              unsqueeze(visible_keys(in[1], in[2], in.attributes.flag("causal")), 1);
          return in.graph.add(kMaskedSoftmax, {in[0], broadcast(visible, in.shape(0))});
        },
});

}  // namespace

Value as_tokens(Value x, Value mask) { return mask.graph().add(kAsTokens, {x, mask}); }
Value as_sequences(Value tokens, Value mask) {
  return mask.graph().add(kAsSequences, {tokens, mask});
}

Value repeat_for_tokens(Value x, Value mask) { return mask.graph().add(kRepeat, {x, mask}); }
Value sum_of_tokens(Value tokens, Value mask) {
  return mask.graph().add(kTokenSum, {tokens, mask});
}
Value softmax_of_tokens(Value scores, Value mask) {
  return mask.graph().add(kTokenSoftmax, {scores, mask});
}

Value move_tokens(Value tokens, Value from, Value to, int64_t by) {
  return to.graph().add(kMove, {tokens, from, to}, {{"by", by}});
}

Value tokens_after(Value mask) { return mask.graph().add(kAfter, {mask}); }

Value token_dots(Value queries, Value keys, Value mask, Value key_mask, int64_t heads) {
  return mask.graph().add(kDots, {queries, keys, mask, key_mask}, {{"heads", heads}});
}

Value softmax_of_keys(Value scores, Value mask, Value key_mask, bool is_causal) {
  return mask.graph().add(kSoftmaxOfKeys, {scores, mask, key_mask},
                          {{"causal", int64_t{is_causal}}});
}

Value mix_tokens(Value scores, Value values, Value mask, Value key_mask) {
  return mask.graph().add(kMix, {scores, values, mask, key_mask});
}

Value token_presence(Value mask) {
  const Value remaining = mask.graph().add(kSumToEnd, {relu(mask)});
  return keep_where_positive(ones_like(mask), remaining);
}

}  // namespace scull::ops
