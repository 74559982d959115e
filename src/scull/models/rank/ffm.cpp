#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/models/rank/criteo.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

/// The sum over i < j of <field i's vector for j, field j's vector for i>.
Value field_aware_pairs(Value vectors) {
  const int64_t count = vectors.size(1);
  std::vector<int64_t> pairs;
  std::vector<int64_t> mirrored;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = i + 1; j < count; ++j) {
      pairs.push_back(i * count + j);
      mirrored.push_back(j * count + i);
    }
  }
  const Value all = ops::reshape(vectors, {batch_dim(), count * count, vectors.size(2) / count});
  const Value left = ops::take(all, 1, pairs);
  return ops::sum_per_row(left * ops::take(all, 1, mirrored));
}

void build(const Settings& settings, Model& model) {
  const RowInputs inputs = criteo::inputs(settings, model);
  const criteo::Fields fields = criteo::fields(
      settings, inputs, {.vectors_per_field = inputs.ids.size(1) + inputs.numbers.size(1)});
  const Value linear = fields.first_order + nn::bias(model.graph, "bias");
  nn::binary_head(linear + field_aware_pairs(fields.vectors), inputs.label,
                  settings.real(criteo::kLossEpsilon));
}

const Registration<ModelDefinition> kModel{{
    .name = "ffm",
    .summary = "Field-aware factorisation machine (Juan et al., 2016): each field has a vector for "
               "every other field. At the default sizes, weights and Adam's state take 4.2 GB.",
    .keys = criteo::keys_with({criteo::loss_epsilon_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull
