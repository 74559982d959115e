#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/softmax.h"
#include "scull/models/rank/ranker.h"
#include "scull/nn/field_pairs.h"

namespace scull::rank::afm_model {
namespace {

constexpr std::string_view kAttentionSize = "hyper_parameters.hidden1_attention_size";

/// The mean of the pairs' element-wise products, under the softmax of their attention scores:
/// [batch, width].
Value attend_to_pairs(const Settings& settings, const Ranker& ranker, Value fields) {
  const nn::FieldPairs pairs(fields.size(1));
  const Value first = ops::take(fields, 1, pairs.first);
  const Value products = first * ops::take(fields, 1, pairs.second);
  const Value each = ops::reshape(products, {batch_dim(pairs.size()), fields.size(2)});
  const Value hidden = nn::activate(
      nn::dense("attention", each, settings.integer(kAttentionSize), ranker.dense_style()),
      nn::activation_named(settings.text(kActivation)));
  const Value scores = nn::project("attention.query", hidden, 1, nn::kXavierUniform);
  const Value shares = ops::softmax(ops::reshape(scores, {batch_dim(), 1, pairs.size()}));
  return ops::flatten_rows(ops::batched_matmul(shares, products));
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {}, {.dense = kDense18});
  if (ranker.field_count() == 1) {  // There are no pairs.
    const Value linear = ranker.linear();
    return ranker.finish(linear + ranker.bias());
  }
  const Fields fields = ranker.fields();
  const Value pooled = attend_to_pairs(settings, ranker, fields.vectors);
  ranker.finish(fields.first_order +
                nn::dense("output", pooled, ranker.outputs(), ranker.dense_style()));
}

const Registration<ModelDefinition> kModel{{
    .name = "afm",
    .summary = "Attentional factorisation machine (Xiao et al., 2017): a linear term, and the "
               "pairs' element-wise products, each weighted by a small network.",
    .paddlerec = "PaddleRec has only its 1.8 form. Without `data.features` this one reads Criteo's "
                 "slots, as `fm` does.",
    .keys = keys_with({
        size_key(kWidth, "16", 1, 4096, "The width of an id's vector."),
        size_key(kAttentionSize, "16", 1, 4096, "The width of the attention's hidden layer."),
        choice_key(kActivation, "relu", nn::kActivationNames,
                   "The activation of the attention's hidden layer."),
    }),
    .build = build,
    .form_18 =
        {.paddlerec =
             "It reads indices with values. Fixed: the softmax runs over the pairs, where "
             "PaddleRec gave each pair the weight 1. Changed: it descends the exact cross-entropy. "
             "Kept: the loss is summed over the batch, index 0 reads as zeros, and `reg` is an L1 "
             "penalty on the linear term's table. PaddleRec's weights do not import.",
         .keys = index_keys_with({linear_l1_key()})},
}};

}  // namespace
}  // namespace scull::rank::afm_model
