#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/criteo.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

void build(const Settings& settings, Model& model) {
  const RowInputs inputs = criteo::inputs(settings, model);
  const criteo::Fields fields =
      criteo::fields(settings, inputs, {.numbers_start_at_one = false, .padding_id = 0});
  const Value pairs = nn::factorization_machine(fields.vectors);
  const Value deep = nn::mlp("mlp", fields.vectors, settings.integers(criteo::kHiddenSizes), 1);
  nn::binary_head(fields.first_order + pairs + deep, inputs.label);
}

const Registration<ModelDefinition> kModel{{
    .name = "deepfm",
    .summary =
        "DeepFM (Guo et al., 2017): a factorisation machine and a ReLU network over the same "
        "vectors. Id 0 reads as zeros and is never trained.",
    .keys = criteo::keys_with({criteo::hidden_sizes_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull
