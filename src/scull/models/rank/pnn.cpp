#include "scull/graph/ops/cin.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::pnn_model {
namespace {

constexpr std::string_view kProductSize = "hyper_parameters.deep_input_size";
constexpr std::string_view kIsInner = "hyper_parameters.use_inner_product";

/// Each unit is the squared length of a weighted sum of the fields, and so a weighted sum of all
/// their inner products.
Value inner_products(Value fields, int64_t units) {
  const Value sums =
      nn::project("product.inner", ops::by_coordinate(fields), units, nn::kXavierUniform);
  return ops::flatten_rows(
      ops::sum(ops::reshape(sums * sums, {batch_dim(), fields.size(2), units}), 1));
}

/// Each unit is a weighted sum of the outer product of the fields' sum with itself.
Value outer_products(Value fields, int64_t units) {
  const Value total = ops::sum(fields, 1);
  const Value outer = ops::batched_matmul(total, total, {.a = true});
  return nn::project("product.outer", ops::flatten_rows(outer), units, nn::kXavierUniform);
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {},
                {.has_activation_key = true, .hidden = kDense18, .dense = kDense18});
  const Fields fields = ranker.fields();
  const int64_t units = settings.integer(kProductSize);
  const Value linear =
      nn::project("product.linear", ops::flatten_rows(fields.vectors), units, nn::kXavierUniform);
  const Value products =
      (settings.flag(kIsInner) ? inner_products : outer_products)(fields.vectors, units);
  const Value deep = nn::mlp("mlp", ops::relu(linear + products), settings.integers(kHiddenSizes),
                             ranker.outputs(), ranker.hidden_style());
  ranker.finish(fields.first_order + deep);
}

const Registration<ModelDefinition> kModel{{
    .name = "pnn",
    .summary = "Product-based neural network (Qu et al., 2016): a linear term, and a ReLU network "
               "whose first layer also reads the fields' inner or outer products.",
    .paddlerec = "PaddleRec has only its 1.8 form. Without `data.features` this one reads Criteo's "
                 "slots, as `fm` does.",
    .keys = network_keys_with({
        size_key(kProductSize, "50", 1, 100000, "The width of the product layer."),
        flag_key(kIsInner, "true", "Use the inner products, and otherwise the outer ones."),
        hidden_sizes_key("[32, 32]"),
    }),
    .build = build,
    .form_18 = {.paddlerec =
                    "It reads indices with values. Fixed: the inner form is the paper's, where "
                    "PaddleRec's had no product of two fields. Changed: it descends the exact "
                    "cross-entropy. Kept: the linear term is added, the product layer has no bias, "
                    "the loss is summed over the batch, index 0 reads as zeros, and `reg` is an L1 "
                    "penalty on the linear term's table. PaddleRec's weights do not import.",
                .keys = index_keys_with({activation_key("relu"), linear_l1_key()})},
}};

}  // namespace
}  // namespace scull::rank::pnn_model
