#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/criteo.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

void build(const Settings& settings, Model& model) {
  const RowInputs inputs = criteo::inputs(settings, model);
  const criteo::Fields fields = criteo::fields(settings, inputs);
  const Value linear = fields.first_order + nn::bias(model.graph, "bias");
  nn::binary_head(linear + nn::factorization_machine(fields.vectors), inputs.label,
                  settings.real(criteo::kLossEpsilon));
}

const Registration<ModelDefinition> kModel{{
    .name = "fm",
    .summary = "Factorisation machine (Rendle, 2010): a linear term plus the dot product of every "
               "pair of fields.",
    .keys = criteo::keys_with({criteo::loss_epsilon_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull
