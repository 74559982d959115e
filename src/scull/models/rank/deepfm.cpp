#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank {
namespace {

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.padding_id = 0});
  const Fields fields = ranker.fields();
  const Value pairs = nn::factorization_machine(fields.vectors, ranker.outputs());
  const Value deep = nn::mlp("mlp", fields.vectors, settings.integers(kHiddenSizes),
                             ranker.outputs(), ranker.hidden_style());
  ranker.finish(fields.first_order + pairs + deep);
}

const Registration<ModelDefinition> kModel{{
    .name = "deepfm",
    .summary =
        "DeepFM (Guo et al., 2017): a factorisation machine and a ReLU network over the same "
        "vectors.",
    .paddlerec =
        "Changed: it descends the exact cross-entropy, and the bias that was saved and never added "
        "is gone. Kept: id 0 reads as zeros. PaddleRec's weights fit, once renamed.",
    .keys = network_keys_with({hidden_sizes_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank
