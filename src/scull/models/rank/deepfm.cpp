#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::deepfm_model {
namespace {

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.padding_id = 0}, deep_style_18());
  const Fields fields = ranker.fields();
  const Value pairs = nn::factorization_machine(fields.vectors, ranker.outputs());
  const std::vector<int64_t>& widths = settings.integers(kHiddenSizes);
  const Value hidden = nn::hidden_layers("mlp", fields.vectors, widths, ranker.hidden_style());
  const Value deep = nn::dense(fmt::format("mlp.{}", widths.size()), hidden, ranker.outputs(),
                               ranker.dense_style());
  ranker.finish(fields.first_order + pairs + deep);
}

const Registration<ModelDefinition> kModel{{
    .name = "deepfm",
    .summary =
        "DeepFM (Guo et al., 2017): a factorisation machine and a ReLU network over the same "
        "vectors.",
    .paddlerec = "Changed: it descends the exact cross-entropy, and the bias that was saved and "
                 "never added is gone. Kept: id 0 reads as zeros. PaddleRec's weights import.",
    .keys = network_keys_with({hidden_sizes_key()}),
    .build = build,
    .form_18 = {.paddlerec = "It reads indices with values. Changed: it descends the exact "
                             "cross-entropy. Kept: no activation unless `act` names one, the loss "
                             "is summed over the batch, index 0 reads as zeros, and `reg` is an L1 "
                             "penalty on the linear term's table. PaddleRec's weights import.",
                .keys = index_keys_with(
                    {hidden_sizes_key("[400, 400, 400]"), activation_key(), linear_l1_key()})},
}};

}  // namespace
}  // namespace scull::rank::deepfm_model
