#include <cmath>

#include "scull/graph/ops/classes.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/models/classic/words.h"
#include "scull/models/rank/keys.h"

namespace scull::classic::transformer_model {
namespace {

constexpr std::string_view kLayers = "hyper_parameters.n_layer";
constexpr std::string_view kHeads = "hyper_parameters.n_head";
constexpr std::string_view kInnerWidth = "hyper_parameters.d_inner_hid";
constexpr std::string_view kSmoothing = "hyper_parameters.label_smoothing";

/// The encoder, or with a `memory` the decoder.
Value stack(const Settings& settings, const std::string& name, const nn::Tokens& words,
            const nn::Tokens& memory) {
  const int64_t width = words.vectors.size(1);
  const double rate = settings.real(rank::kDropout);
  const Value places =
      ops::parameter(words.mask.graph(), {.name = name + ".positions",
                                          .shape = {words.mask.size(1), width},
                                          .initializer = Initializer::normal(0.3)});
  const Value scaled = std::sqrt(width) * words.vectors;
  const Value x = scaled + ops::rows_at(nn::token_places(words.mask), places);
  return nn::transformer(name, nn::dropout(name, x, rate), words.mask, settings.integer(kLayers),
                         {.heads = settings.integer(kHeads),
                          .is_causal = static_cast<bool>(memory.vectors),
                          .inner_width = settings.integer(kInnerWidth),
                          .residual_dropout = rate},
                         memory);
}

/// It passes through an output, so that a search can work it out once for all of its steps.
nn::Tokens encode(const Settings& settings, Model& model, double deviation) {
  const nn::Tokens source = read_words(settings, model, deviation);
  const Value padded = ops::as_sequences(stack(settings, "encoder", source, {}), source.mask);
  model.graph.set_output(kMemoryOutput, ops::flatten_rows(padded));
  return {ops::as_tokens(padded, source.mask), source.mask};
}

// The number 0 stands before the target's first word and after its last.
void build(const Settings& settings, Model& model) {
  const Feature& target = target_of(model, Task::kSequence);
  const int64_t width = settings.integer(kWordWidth);
  const double deviation = 1 / std::sqrt(width);
  const nn::Tokens memory = encode(settings, model, deviation);

  const Value numbers = field_input(model, target.field());
  const Value mask = ops::pad(numbers, 1, 1, 0, 1);
  const auto as_tokens = [&](Value x) { return ops::as_tokens(ops::unsqueeze(x, 2), mask); };
  // It reads the words and scores them.
  const Value vectors =
      ops::parameter(model.graph, {.name = "decoder.words",
                                   .shape = {target.other_word() + 1, width},
                                   .initializer = Initializer::normal(deviation)});
  const Value earlier = ops::rows_at(as_tokens(ops::pad(numbers, 1, 1, 0) + 1.0), vectors);
  const Value states = stack(settings, "decoder", {earlier, mask}, memory);
  const auto logits_of = [&](Value x) { return ops::matmul(x, vectors, {.b = true}); };
  model.graph.set_output(kNextOutput, ops::log_softmax(logits_of(nn::last_token(states, mask))));

  const Value logits = logits_of(states);
  const auto [own, all] = ops::softmax_losses(logits, as_tokens(ops::pad(numbers, 1, 0, 1)));
  const Value loss = ops::sum_of_tokens(own, mask);
  const double smoothing = settings.real(kSmoothing);
  const Value spread = smoothing * ops::sum_of_tokens(all, mask);
  const Value objective = (1 - smoothing) * loss + spread;
  sequence_head(model, loss, objective, ops::sum(ops::token_presence(mask), 1));
}

const Registration<ModelDefinition> kModel{{
    .name = "transformer",
    .summary = "[Translates](classic.md#sequences-as-labels) a text (Vaswani et al., 2017), with "
               "learnt positions and layer norm before each part.",
    .paddlerec = kNotInPaddleRec,
    .keys = word_keys(
        "512",
        {rank::size_key(kLayers, "6", 1, 64, "The layers of the encoder, and of the decoder."),
         rank::size_key(kHeads, "8", 1, 256, "The heads of each attention."),
         rank::size_key(kInnerWidth, "2048", 1, 1e5,
                        "The width of the feed-forward networks' hidden layer."),
         rank::share_key(kSmoothing, "0.1",
                         "The share of each word's label that training spreads over all words.")}),
    .build = build,
    .predicts_sequences = true,
}};

}  // namespace
}  // namespace scull::classic::transformer_model
