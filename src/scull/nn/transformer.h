#pragma once

#include <functional>
#include <string>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/tokens.h"
#include "scull/nn/layers.h"

/// The Transformer (Vaswani et al., 2017), and other layers on tokens. `tokens` and
/// `mask` are as in graph/ops/tokens.h:
///
///     Value x = ops::as_tokens(looked_up, mask);
///     x = x + nn::position_vectors("positions", mask, longest, x.size(1));
///     x = nn::transformer("encoder", x, mask, layers, {.heads = 2, .is_causal = true});
///     const Value latest = nn::last_token(x, mask);
namespace scull::nn {

struct TransformerStyle {
  int64_t heads = 1;
  /// Whether a token sees only itself and those before it.
  bool is_causal = false;
  /// Of one head. 0 is the tokens' width divided by the heads.
  int64_t key_width = 0;
  int64_t value_width = 0;
  /// Scores are divided by the root of this. 0 is the keys' width.
  int64_t scale_width = 0;
  /// Whether the attention's layers have biases. The keys' would cancel out, so they never do.
  bool has_attention_biases = true;
  /// Of the feed-forward network's hidden layer. 0 is the tokens' width.
  int64_t inner_width = 0;
  std::function<Value(Value)> activation = ops::relu;

  /// Layer norm on the input of each of a layer's two parts, and after the last layer.
  bool normalizes_before = true;
  /// Layer norm after each part has been added to its input.
  bool normalizes_after = false;
  double epsilon = 1e-5;

  /// Of the attention's shares, the hidden layer, and what each part adds.
  double attention_dropout = 0;
  double inner_dropout = 0;
  double residual_dropout = 0;
  DenseStyle dense = kXavier;
};

struct Tokens {
  Value vectors;
  Value mask;
};

/// From the `queries` to the `keys`, which may be the same. With the dense layers `name.query`,
/// `name.key`, `name.value` and `name.output`.
Value attention(const std::string& name, const Tokens& queries, const Tokens& keys,
                const TransformerStyle& style);

/// Layer k adds `name.k.attention`; `name.k.cross`, if there is a `memory` to attend to; and then
/// the network of `name.k.inner` and `name.k.outer`. The norms of those three are `name.k.before`
/// and `.after` with 0, 2 and 1, and the last is `name.norm`.
Value transformer(const std::string& name, Value tokens, Value mask, int64_t layers,
                  const TransformerStyle& style, const Tokens& memory = {});

/// For each token, its place in its row, from 1: [length * batch, 1].
Value token_places(Value mask);

/// A learnt vector per token, by its distance from the row's end: the last token has row 0 of the
/// weight `name`, which is [count, width]. Tokens further back than that share its last row.
Value position_vectors(const std::string& name, Value mask, int64_t count, int64_t width,
                       Initializer initializer = Initializer::normal(0.01));

/// [batch, width]; zeros for a row without tokens.
Value last_token(Value tokens, Value mask);
Value first_token(Value tokens, Value mask);

/// With `first`, of [batch, width], before each row's tokens.
Tokens with_first_token(Value first, const Tokens& rest);

}  // namespace scull::nn
