#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/ranker.h"
#include "scull/nn/cin.h"

namespace scull::rank::xdeepfm_model {
namespace {

constexpr std::string_view kCinSizes = "hyper_parameters.layer_sizes_cin";
constexpr std::string_view kCinActivation = "hyper_parameters.cin_activation";
constexpr std::string_view kDeepSizes = "hyper_parameters.layer_sizes_dnn";
constexpr std::string_view kClipNorm = "hyper_parameters.optimizer.clip_by_norm";

constexpr nn::DenseStyle kLayerStyle{.penalty = {.l2 = 1e-4}};
constexpr nn::DenseStyle kSmallStyle{.gain = 0.1, .penalty = {.l2 = 1e-4}};

Style18 style_18() {
  constexpr nn::DenseStyle kStyle{.gain = 0.1, .draw = nn::Draw::kTruncatedUnit};
  return {.table = Initializer::truncated_normal(0.1),
          .is_penalised_sum = false,
          .has_activation_key = true,
          .hidden = kStyle,
          .dense = kStyle};
}

Value compressed_interactions(const Settings& settings, Ranker& ranker, Value fields) {
  const std::vector<int64_t>& sizes = settings.integers(kCinSizes);
  if (sizes.empty()) fail("{} needs at least one layer", settings.where(kCinSizes));
  return nn::cin("cin", fields, sizes, ranker.outputs(),
                 {.layers = ranker.dense_style(kLayerStyle),
                  .readout = ranker.dense_style(kSmallStyle),
                  .with_relu = settings.text(kCinActivation) == "relu",
                  .always_folds = ranker.features() == nullptr});
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.numbers_start_at_one = true}, style_18());
  const Fields fields = ranker.fields();
  const Value linear =
      ranker.features() != nullptr ? fields.first_order : fields.first_order + ranker.bias();
  const Value crossed = compressed_interactions(settings, ranker, fields.vectors);
  const Value deep = nn::mlp("mlp", fields.vectors, settings.integers(kDeepSizes), ranker.outputs(),
                             ranker.hidden_style(kSmallStyle));
  ranker.finish(linear + crossed + deep, settings.real(kLossEpsilon));
}

const Registration<ModelDefinition> kModel{{
    .name = "xdeepfm",
    .summary = "xDeepFM (Lian et al., 2018): a linear term, a compressed interaction network (CIN) "
               "and a ReLU network. On Criteo's slots the weights of both networks carry an L2 "
               "penalty of 0.0001.",
    .paddlerec = "Changed: gradients are clipped to a norm of 10, which softens the spikes from "
                 "rows with huge numbers. Kept: no bias or activation in the CIN, numbers' vectors "
                 "that start at 1, and the damped loss. PaddleRec's weights import.",
    .keys = network_keys_with({
        layer_sizes_key(kCinSizes, "[128, 32]", "The number of maps in each CIN layer."),
        layer_sizes_key(kDeepSizes, "[512, 256, 128]", "The widths of the hidden layers."),
        choice_key(
            kCinActivation, "identity", "identity relu",
            "Applied to each CIN layer. With `relu` the layers cannot be folded, and training "
            "is about ten times slower."),
        loss_epsilon_key(),
        {.name = kClipNorm,
         .type = Key::Type::kReal,
         .fallback = "10",
         .help = "As for every model, but on by default: one row with huge numbers can otherwise "
                 "stall Adam for hundreds of steps. PaddleRec does not clip, which is 0."},
    }),
    .build = build,
    .form_18 = {.paddlerec = "It reads indices with values. Changed: it descends the exact "
                             "cross-entropy. Kept: no bias or activation in the CIN, none in the "
                             "hidden layers unless `act` names one, index 0 reads as zeros, and "
                             "nothing is penalised or clipped. PaddleRec's weights import.",
                .keys = index_keys_with({
                    layer_sizes_key(kCinSizes, "[10, 10]", "The number of maps in each CIN layer."),
                    layer_sizes_key(kDeepSizes, "[10, 10, 10]", "The widths of the hidden layers."),
                    activation_key(),
                    exact_loss_key(),
                    {.name = kClipNorm,
                     .type = Key::Type::kReal,
                     .fallback = "0",
                     .help = "As for every model."},
                })},
}};

}  // namespace
}  // namespace scull::rank::xdeepfm_model
