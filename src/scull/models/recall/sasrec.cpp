#include <cmath>

#include "scull/data/retrieval.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/recall/retriever.h"
#include "scull/nn/transformer.h"

// Self-attentive sequential recommendation (Kang and McAuley, 2018).
namespace scull::recall::sasrec_model {
namespace {

constexpr std::string_view kItems = "hyper_parameters.vocab_size";
constexpr std::string_view kLength = "hyper_parameters.max_len";
constexpr std::string_view kWidth = "hyper_parameters.hidden_size";
constexpr std::string_view kInnerWidth = "hyper_parameters.inner_size";
constexpr std::string_view kLayers = "hyper_parameters.num_layers";
constexpr std::string_view kHeads = "hyper_parameters.head_num";

/// Counted from the history's start, so that a token's vector does not depend on what follows it.
Value position_vectors(Value mask, int64_t width, Initializer start) {
  const int64_t length = mask.size(1);
  const Value positions =
      ops::repeat_for_tokens(ops::sum(mask, 1) + -1.0, mask) - ops::tokens_after(mask);
  const Value marks = ops::one_hot(positions, length);
  const Weight vectors{.name = "positions", .shape = {length, width}, .initializer = start};
  return ops::matmul(marks, ops::parameter(mask.graph(), vectors));
}

void build(const Settings& settings, Model& model) {
  Retriever retriever(settings, model,
                      history_schema(settings.integer(kItems), settings.integer(kLength)),
                      settings.integer(kWidth));
  const int64_t width = retriever.width();
  const double dropout = settings.real(rank::kDropout);
  const Initializer start = Initializer::normal(settings.real(rank::kTableDeviation));
  const nn::TransformerStyle style{.heads = settings.integer(kHeads),
                                   .is_causal = true,
                                   .inner_width = settings.integer(kInnerWidth),
                                   .attention_dropout = dropout,
                                   .inner_dropout = dropout,
                                   .residual_dropout = dropout};

  Value x = std::sqrt(width) * retriever.history(start);
  const Value mask = retriever.mask();
  x = nn::dropout("items", x + position_vectors(mask, width, start), dropout);
  x = nn::transformer("encoder", x, mask, settings.integer(kLayers), style);
  retriever.declare_items({}, width);
  retriever.finish_sequence(x);
}

const Registration<ModelDefinition> kModel{{
    .name = "sasrec",
    .summary = "Causal self-attention over the history, in which each position predicts the next "
               "item (Kang and McAuley, 2018). See [Recall](recall.md).",
    .paddlerec =
        "PaddleRec does not have it, so no weights import. Without `data.features` it reads "
        "sessions, as `gru4rec` does.",
    .keys = softmax_keys_with(
        "512", "uniform",
        {rank::size_key(kItems, "37483", 2, 1e9, "Without features: the number of items."),
         rank::size_key(kLength, "50", 1, kWidestFeature,
                        "Without features: a history keeps this many of its last items."),
         rank::size_key(kWidth, "64", 1, 4096, "The width of an item's vector and of each layer."),
         rank::size_key(kInnerWidth, "0", 0, 16384,
                        "That of the feed-forward networks' hidden layer. 0 is the same."),
         rank::size_key(kLayers, "2", 1, 64, "The number of layers."),
         rank::size_key(kHeads, "1", 1, 64, "The heads of attention, which share the width."),
         rank::real_key(rank::kTableDeviation, "0.02", 0, 100,
                        "The vectors of items and positions start normal with this deviation."),
         rank::share_key(rank::kDropout, "0.2",
                         "The share that training drops of the inputs, and within each layer.")}),
    .build = build,
}};

}  // namespace
}  // namespace scull::recall::sasrec_model
