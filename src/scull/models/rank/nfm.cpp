#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::nfm_model {
namespace {

constexpr std::string_view kLossType = "hyper_parameters.loss_type";
constexpr std::string_view kBatchNorm18 = "hyper_parameters.use_batchnorm";
constexpr std::string_view kDrops18 = "hyper_parameters.use_dropout";
constexpr std::string_view kDropout18 = "hyper_parameters.dropout_prob";

Value hidden_part(const Settings& settings, const Ranker& ranker, Value x) {
  nn::HiddenStyle style = ranker.hidden_style();
  const bool normalizes = settings.flag(ranker.is_18() ? kBatchNorm18 : kBatchNorm);
  if (ranker.is_18()) style.dropout = settings.flag(kDrops18) ? settings.real(kDropout18) : 0;
  x = nn::dropout("pairs", normalizes ? nn::batch_norm("pairs.norm", x) : x, style.dropout);
  const std::vector<int64_t>& widths = settings.integers(kHiddenSizes);
  if (!ranker.is_18()) return nn::hidden_layers("mlp", x, widths, style);
  // The 1.8 form activates both before and after its batch norm.
  for (size_t layer = 0; layer < widths.size(); ++layer) {
    const std::string name = fmt::format("mlp.{}", layer);
    x = nn::activate(nn::dense(name, x, widths[layer], style.dense), style.activation);
    if (normalizes) x = nn::activate(nn::batch_norm(name + ".norm", x), style.activation);
    x = nn::dropout(name, x, style.dropout);
  }
  return x;
}

void descend_squared_error(Model& model) {
  Graph& graph = model.graph;
  const Value score = graph.output_value("score");
  const Value error = score - label_input(model);
  graph.set_output("objective", error * error);
  model.sums_loss = false;
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {}, deep_style_18());
  const Fields fields = ranker.fields();
  const Value hidden =
      hidden_part(settings, ranker, ops::flatten_rows(nn::bi_interaction(fields.vectors)));
  ranker.finish(fields.first_order +
                nn::dense("output", hidden, ranker.outputs(), ranker.dense_style()));
  if (ranker.is_18() && settings.text(kLossType) != "log_loss") descend_squared_error(model);
}

std::vector<Key> keys_18() {
  const Key dropout = share_key(kDropout18, "0.9", dropout_key().help);
  const Key loss = choice_key(kLossType, "log_loss", "log_loss square_loss squqre_loss",
                              "With either spelling of `square_loss`, training descends the mean "
                              "squared error of the score.");
  return keys_without(
      {kDropout, kBatchNorm},
      index_keys_with(
          {activation_key(), linear_l1_key(), loss,
           flag_key(kBatchNorm18, "false", "Normalise the pairs' sum and each hidden layer."),
           flag_key(kDrops18, "false", "Whether `dropout_prob` applies to those."), dropout}));
}

const Registration<ModelDefinition> kModel{{
    .name = "nfm",
    .summary = "Neural factorisation machine (He and Chua, 2017): a linear term, and a ReLU "
               "network over the sum of all pairs' element-wise products. `dropout` and "
               "`batch_norm` also apply to that sum.",
    .paddlerec = "PaddleRec has only its 1.8 form. Without `data.features` this one reads Criteo's "
                 "slots, as `fm` does.",
    .keys = network_keys_with({hidden_sizes_key("[400, 400, 400]")}),
    .build = build,
    .form_18 = {.paddlerec =
                    "It reads indices with values. Fixed: `loss_type: square_loss` works beside "
                    "the misspelt value. Changed: it descends the exact cross-entropy, and dropout "
                    "scales up what it keeps. Kept: no activation unless `act` names one, the loss "
                    "is summed over the batch, index 0 reads as zeros, and `reg` is an L1 penalty "
                    "on the linear term's table. PaddleRec's weights do not import.",
                .keys = keys_18()},
}};

}  // namespace
}  // namespace scull::rank::nfm_model
