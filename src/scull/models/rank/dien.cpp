#include "scull/graph/ops/drawn_rows.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/models/rank/behaviours.h"
#include "scull/nn/gru.h"
#include "scull/nn/transformer.h"

namespace scull::rank::dien_model {
namespace {

constexpr std::string_view kAuxiliaryWeight = "hyper_parameters.auxiliary_weight";
constexpr std::string_view kLayers = "hyper_parameters.gru_layers";

/// As wide as its input. The 1.8 form has no projection: each gate reads the input itself.
Value gru(const std::string& name, Value tokens, Value mask, Form form) {
  const int64_t width = tokens.size(1);
  if (form != Form::k18) return nn::token_gru(name, tokens, mask, width);
  Graph& graph = mask.graph();
  const Value weight =
      nn::dense_weight(graph, name + ".state.weight", width, 3 * width, kPaddleDefault);
  return ops::token_gru(ops::concat({tokens, tokens, tokens}, 1), mask, weight,
                        nn::bias(graph, name + ".state.bias", 3 * width),
                        ops::GruVariant::kResetBefore);
}

/// Each state is to tell the next item from a drawn one. The first item has no state before it, and
/// adds only a constant.
Value auxiliary_loss(const History& history, Value tokens, Value states, uint32_t& streams) {
  std::vector<List> drawn = history.lists;
  for (List& list : drawn) list.vectors = ops::drawn_rows(list.vectors, streams++);
  const Value mask = history.mask();
  const Value before = ops::move_tokens(states, mask, mask, 1);
  const Value of_items = ops::softplus(-1.0 * ops::sum(before * tokens, 1));
  return ops::sum_of_tokens(of_items + ops::softplus(ops::sum(before * tokens_of(drawn), 1)), mask);
}

void build(const Settings& settings, Model& model) {
  const Form form = form_of(settings, model);
  const bool has_features = model.schema.features.has_value();
  const bool attends_to_states = has_features || form == Form::k18;
  const double auxiliary_weight = settings.real(kAuxiliaryWeight);
  int64_t layers = has_features ? 1 : 2;
  if (settings.has(kLayers)) layers = settings.integer(kLayers);
  if (!attends_to_states && auxiliary_weight == 0) layers = 0;

  const InterestNetwork network(settings, model);
  std::vector<Value> interests;
  Value auxiliary;
  uint32_t streams = 0;
  for (const History& history : network.histories()) {
    const Value mask = history.mask();
    const Value tokens = tokens_of(history.lists);
    Value states = tokens;
    for (int64_t layer = 0; layer < layers; ++layer) {
      states = gru(fmt::format("extractor{}.{}", history.suffix, layer), states, mask, form);
    }
    const Value read = attends_to_states ? states : tokens;
    const Value weighed = read * network.attend(history, read);
    interests.push_back(
        nn::last_token(gru("evolution" + history.suffix, weighed, mask, form), mask));
    if (auxiliary_weight == 0) continue;
    const Value loss = auxiliary_weight * auxiliary_loss(history, tokens, states, streams);
    auxiliary = auxiliary ? auxiliary + loss : loss;
  }
  network.finish(interests);
  if (!auxiliary) return;
  Graph& graph = model.graph;
  graph.set_output("objective",
                   graph.output_value("objective") + with_row_weights(model, auxiliary));
}

const Registration<ModelDefinition> kModel{{
    .name = "dien",
    .summary =
        "The Deep Interest Evolution Network (Zhou et al., 2019), in its AIGRU form: one GRU "
        "turns a [history](models.md#sequences) into interests, and a second one reads "
        "those, each weighed against the candidate.",
    .paddlerec = "Fixed: the auxiliary loss tells the next item from a negative, padding does not "
                 "count, the attention is trained and saved, the tables are shared, and the rate "
                 "drops after 410,000 steps. Changed: negatives are drawn from the batch's ids, "
                 "id 0 is an ordinary row, `act` is honoured, rows are neither shuffled nor sorted "
                 "by length, and the printed loss leaves out the auxiliary one. Kept: the first "
                 "GRU feeds only that loss, and attention scales the second one's input. No "
                 "weights import.",
    .keys = interest_keys_with({
        size_key(kLayers, "", 1, 8,
                 "The layers of the first GRU. If not given: 1 with `data.features`, and otherwise "
                 "2."),
        real_key(kAuxiliaryWeight, "1", 0, 1000,
                 "The factor of the loss that has each state predict the next item."),
    }),
    .build = build,
    .form_18 = {.paddlerec = "The attention and the second GRU read the first one's states. Fixed: "
                             "the auxiliary loss tells the next item from a negative, and padding "
                             "does not count. Changed: negatives are drawn from the batch's ids, "
                             "rows are neither shuffled nor sorted by length, and the printed loss "
                             "leaves out the auxiliary one. Kept: 1.8's GRU, without a projection. "
                             "No weights import."},
}};

}  // namespace
}  // namespace scull::rank::dien_model
