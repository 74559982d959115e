#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/criteo.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

void build(const Settings& settings, Model& model) {
  const RowInputs inputs = criteo::inputs(settings, model);
  const Value wide = nn::dense("wide", inputs.numbers, 1, {.truncated = true});
  const Value deep = nn::mlp("mlp", criteo::vectors_and_numbers(settings, inputs),
                             settings.integers(criteo::kHiddenSizes), 1);
  nn::binary_head(wide + deep, inputs.label);
}

const Registration<ModelDefinition> kModel{{
    .name = "wide_deep",
    .summary =
        "Wide & Deep (Cheng et al., 2016). As in PaddleRec, the wide part sees only the numbers.",
    .keys = criteo::keys_with({criteo::hidden_sizes_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull
