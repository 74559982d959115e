#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank {
namespace {

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.table = Initializer::uniform(1)});
  const int64_t outputs = ranker.features() != nullptr ? ranker.outputs() : 2;
  const Value result = nn::mlp("mlp", ranker.flat(), settings.integers(kHiddenSizes), outputs,
                               ranker.hidden_style());
  if (outputs == ranker.outputs()) return ranker.finish(result);
  // A softmax over two classes is the sigmoid of their difference.
  const Value click = ops::slice(result, 1, 1, 2);
  ranker.finish(click - ops::slice(result, 1, 0, 1));
}

const Registration<ModelDefinition> kModel{{
    .name = "dnn",
    .summary = "A ReLU network over the ids' vectors and the numbers.",
    .paddlerec = "Kept: two logits and a softmax. PaddleRec's weights fit, once renamed.",
    .keys = network_keys_with({hidden_sizes_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank
