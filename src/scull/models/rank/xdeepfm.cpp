#include "scull/graph/ops/cin.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/criteo.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

constexpr std::string_view kCinSizes = "hyper_parameters.layer_sizes_cin";
constexpr std::string_view kCinActivation = "hyper_parameters.cin_activation";
constexpr std::string_view kHiddenSizes = "hyper_parameters.layer_sizes_dnn";

constexpr nn::DenseStyle kLayerStyle{.penalty = {.l2 = 1e-4}};
constexpr nn::DenseStyle kSmallStyle{.gain = 0.1, .penalty = {.l2 = 1e-4}};

Value compressed_interactions(const Settings& settings, Value fields) {
  const std::vector<int64_t>& sizes = settings.integers(kCinSizes);
  if (sizes.empty()) fail("{} needs at least one layer", settings.where(kCinSizes));
  Graph& graph = fields.graph();
  std::vector<Value> weights;
  int64_t maps = fields.size(1);
  int64_t all_maps = 0;
  for (const int64_t size : sizes) {
    weights.push_back(nn::dense_weight(graph, fmt::format("cin.{}.weight", weights.size()),
                                       fields.size(1) * maps, size, kLayerStyle));
    maps = size;
    all_maps += size;
  }
  const Value readout = nn::dense_weight(graph, "cin.readout.weight", all_maps, 1, kSmallStyle);
  const Value logit = ops::cin(fields, readout, weights, settings.text(kCinActivation) == "relu");
  return logit + nn::bias(graph, "cin.readout.bias");
}

void build(const Settings& settings, Model& model) {
  const RowInputs inputs = criteo::inputs(settings, model);
  const criteo::Fields fields = criteo::fields(settings, inputs);
  const Value linear = fields.first_order + nn::bias(model.graph, "bias");
  const Value crossed = compressed_interactions(settings, fields.vectors);
  const Value deep =
      nn::mlp("mlp", fields.vectors, settings.integers(kHiddenSizes), 1, kSmallStyle);
  nn::binary_head(linear + crossed + deep, inputs.label, settings.real(criteo::kLossEpsilon));
}

const Registration<ModelDefinition> kModel{{
    .name = "xdeepfm",
    .summary = "xDeepFM (Lian et al., 2018): a linear term, a compressed interaction network (CIN) "
               "and a ReLU network. The weights of both networks carry an L2 penalty of 0.0001.",
    .keys = criteo::keys_with({
        criteo::layer_sizes_key(kCinSizes, "[128, 32]", "The number of maps in each CIN layer."),
        criteo::layer_sizes_key(kHiddenSizes, "[512, 256, 128]",
                                "The widths of the hidden layers."),
        {.name = kCinActivation,
         .type = Key::Type::kChoice,
         .fallback = "identity",
         .choices = "identity relu",
         .help = "Applied to each CIN layer. With `relu` the layers cannot be folded, and training "
                 "is about ten times slower."},
        criteo::loss_epsilon_key(),
        {.name = "hyper_parameters.optimizer.clip_by_norm",
         .type = Key::Type::kReal,
         .fallback = "10",
         .help = "As for every model, but on by default: one row with huge numbers can otherwise "
                 "stall Adam for hundreds of steps. PaddleRec does not clip, which is 0."},
    }),
    .build = build,
}};

}  // namespace
}  // namespace scull
