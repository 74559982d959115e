#include "scull/graph/ops/sequence.h"
#include "scull/models/classic/words.h"
#include "scull/nn/heads.h"

namespace scull::classic::stacked_lstm_model {
namespace {

void build(const Settings& settings, Model& model) {
  const auto [states, mask] = read_with_lstm(settings, model);
  const Value peaks = ops::max_over_time(ops::as_sequences(states, mask), mask);
  const Schema& schema = model.schema;
  const Value result = nn::dense("output", peaks, schema.score_width(), nn::kXavier);
  const Value label = label_input(model);
  nn::head(schema.label(), result, label, weight_input(model));
}

const Registration<ModelDefinition> kModel{{
    .name = "stacked_lstm",
    .summary = "Classifies a [text](classic.md#texts) by the peaks of the last of several LSTMs' "
               "states (Hochreiter and Schmidhuber, 1997).",
    .paddlerec = kNotInPaddleRec,
    .keys = lstm_keys("[128, 128, 128]", "false"),
    .build = build,
}};

}  // namespace
}  // namespace scull::classic::stacked_lstm_model
