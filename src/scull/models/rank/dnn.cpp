#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/rank/criteo.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

void build(const Settings& settings, Model& model) {
  const RowInputs inputs = criteo::inputs(settings, model);
  const Value classes = nn::mlp("mlp", criteo::vectors_and_numbers(settings, inputs),
                                settings.integers(criteo::kHiddenSizes), 2);
  // A softmax over two classes is the sigmoid of their difference.
  const Value click = ops::slice(classes, 1, 1, 2);
  nn::binary_head(click - ops::slice(classes, 1, 0, 1), inputs.label);
}

const Registration<ModelDefinition> kModel{{
    .name = "dnn",
    .summary =
        "A ReLU network over the ids' vectors and the numbers, with a softmax over two classes.",
    .keys = criteo::keys_with({criteo::hidden_sizes_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull
