#include "scull/nn/transformer.h"

#include <cmath>

#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/unit_axes.h"

namespace scull::nn {
namespace {

int64_t given_or(int64_t given, int64_t usual) { return given > 0 ? given : usual; }

/// A mask with one token in each row.
Value single_token(Value mask) { return ops::ones_like(ops::slice(mask, 1, 0, 1)); }

}  // namespace

Value attention(const std::string& name, const Tokens& queries, const Tokens& keys,
                const TransformerStyle& style) {
  const int64_t width = queries.vectors.size(1);
  if ((style.key_width == 0 || style.value_width == 0) && width % style.heads != 0) {
    fail("{}: vectors of {} numbers cannot be cut into {} equal heads", name, width, style.heads);
  }
  const int64_t key_width = given_or(style.key_width, width / style.heads);
  const int64_t value_width = given_or(style.value_width, width / style.heads);
  const auto layer = style.has_attention_biases ? dense : project;
  const Value asked = layer(name + ".query", queries.vectors, style.heads * key_width, style.dense);
  const Value offered = project(name + ".key", keys.vectors, style.heads * key_width, style.dense);
  const Value values = layer(name + ".value", keys.vectors, style.heads * value_width, style.dense);
  const double scale = 1 / std::sqrt(given_or(style.scale_width, key_width));
  const Value scores =
      ops::token_dots(scale * asked, offered, queries.mask, keys.mask, style.heads);
  const Value shares =
      dropout(name, ops::softmax_of_keys(scores, queries.mask, keys.mask, style.is_causal),
              style.attention_dropout);
  return layer(name + ".output", ops::mix_tokens(shares, values, queries.mask, keys.mask), width,
               style.dense);
}

Value transformer(const std::string& name, Value tokens, Value mask, int64_t layers,
                  const TransformerStyle& style, const Tokens& memory) {
  TransformerStyle across = style;
  across.is_causal = false;
  const int64_t width = tokens.size(1);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = fmt::format("{}.{}.", name, layer);
    const auto add_part = [&](const std::string& number, const auto& part) {
      const Value input =
          style.normalizes_before
              ? layer_norm(fmt::format("{}before{}", prefix, number), tokens, style.epsilon)
              : tokens;
      tokens = tokens + dropout(prefix + number, part(input), style.residual_dropout);
      if (style.normalizes_after) {
        tokens = layer_norm(fmt::format("{}after{}", prefix, number), tokens, style.epsilon);
      }
    };
    add_part("0",
             [&](Value x) { return attention(prefix + "attention", {x, mask}, {x, mask}, style); });
    if (memory.vectors) {
      add_part("2",
               [&](Value x) { return attention(prefix + "cross", {x, mask}, memory, across); });
    }
    add_part("1", [&](Value x) {
      x = dense(prefix + "inner", x, given_or(style.inner_width, width), style.dense);
      x = dropout(prefix + "inner", style.activation(x), style.inner_dropout);
      return dense(prefix + "outer", x, width, style.dense);
    });
  }
  return style.normalizes_before ? layer_norm(name + ".norm", tokens, style.epsilon) : tokens;
}

Value token_places(Value mask) {
  const Value counts = ops::repeat_for_tokens(ops::sum(ops::token_presence(mask), 1), mask);
  return counts - ops::tokens_after(mask);
}

Value position_vectors(const std::string& name, Value mask, int64_t count, int64_t width,
                       Initializer initializer) {
  const Value distances = ops::tokens_after(mask);
  const Value rows = distances - ops::relu(distances + static_cast<double>(1 - count));
  const Value marks = ops::one_hot(rows, count);
  return ops::matmul(
      marks, ops::parameter(mask.graph(),
                            {.name = name, .shape = {count, width}, .initializer = initializer}));
}

Value last_token(Value tokens, Value mask) {
  return ops::sum_of_tokens(tokens * ops::one_hot(ops::tokens_after(mask), 1), mask);
}

Value first_token(Value tokens, Value mask) {
  const Value single = single_token(mask);
  return ops::sum_of_tokens(ops::move_tokens(tokens, mask, single, 0), single);
}

Tokens with_first_token(Value first, const Tokens& rest) {
  const Value longer = ops::pad(rest.mask, 1, 1, 0, 1);
  const Value single = single_token(longer);
  const Value head =
      ops::move_tokens(ops::as_tokens(ops::unsqueeze(first, 1), single), single, longer, 0);
  return {head + ops::move_tokens(rest.vectors, rest.mask, longer, 1), longer};
}

}  // namespace scull::nn
