#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank {
namespace {

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.table = Initializer::uniform(1)});
  const Value wide = ranker.features() != nullptr ? ranker.features()->linear()
                                                  : nn::dense("wide", ranker.numbers(), 1,
                                                              {.draw = nn::Draw::kTruncatedNormal});
  const Value deep = nn::mlp("mlp", ranker.flat(), settings.integers(kHiddenSizes),
                             ranker.outputs(), ranker.hidden_style());
  ranker.finish(wide + deep);
}

const Registration<ModelDefinition> kModel{{
    .name = "wide_deep",
    .summary = "Wide & Deep (Cheng et al., 2016): a linear term beside a ReLU network. On Criteo's "
               "slots the linear term sees only the numbers, as in PaddleRec.",
    .paddlerec = "Changed: it descends the exact cross-entropy. Kept: the wide part sees only the "
                 "numbers. PaddleRec's weights fit, once renamed.",
    .keys = network_keys_with({hidden_sizes_key()}),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank
