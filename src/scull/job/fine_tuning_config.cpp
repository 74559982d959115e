#include "scull/job/fine_tuning_config.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/graph/passes/freezing.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"
#include "scull/job/weight_names.h"

namespace scull {
namespace {

constexpr std::string_view kFreeze = "runner.freeze";
constexpr std::string_view kStops = "runner.finetuning_aspect_varnames";

[[noreturn]] void fail_unknown(const Settings& settings, std::string_view key,
                               const std::string& name, const Model& model) {
  fail("{} has {}, which is no weight, layer, feature or table of this {}. Use any of {}",
       settings.where(key), quote(name), model.name, describe_weight_names(model));
}

void freeze(const std::vector<std::string>& names, Graph& graph) {
  for (Weight& weight : graph.weights()) {
    if (std::ranges::count(names, weight.name) > 0) weight.is_frozen = true;
  }
}

/// At a weight, that freezes just the weight.
void stop_gradient(const Settings& settings, const std::string& name, Model& model) {
  std::vector<std::string> weights = weights_named(model, name);
  bool is_result = weights != std::vector{name};
  if (const auto variable = find_paddle_variable(model, name); weights.empty() && variable) {
    weights = weights_named(model, variable->name);
    is_result = variable->is_result;
  }
  if (weights.empty()) fail_unknown(settings, kStops, name, model);
  freeze(weights, model.graph);
  if (!is_result) return;
  try {
    stop_gradient_at(model.graph, weights);
  } catch (const InputError& error) {
    fail("{} has {}, where the gradient cannot stop: {}. Use {}", settings.where(kStops),
         quote(name), error.what(), kFreeze);
  }
}

}  // namespace

std::vector<Key> fine_tuning_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  return {
      text(kPretrainedModelKey, kShapesWeights, "",
           "A saved model, PaddleRec's weights or a safetensors file to "
           "[fine-tune](training.md#fine-tuning). Each weight that matches is loaded."),
      texts(kFreeze, kShapesWeights,
            "Weights, layers, features or tables that training leaves as they are, or glob "
            "patterns for them."),
      texts(kStops, kShapesWeights,
            "Layers at which the gradient stops. That freezes them, and whatever reaches the loss "
            "only through them."),
  };
}

void apply_freezing(const Settings& settings, Model& model) {
  const std::vector<std::string> frozen = listed_names(settings, kFreeze);
  const std::vector<std::string> stops = listed_names(settings, kStops);
  if (frozen.empty() && stops.empty()) return;
  for (const std::string& name : frozen) {
    const std::vector<std::string> weights = weights_named(model, name);
    if (weights.empty()) fail_unknown(settings, kFreeze, name, model);
    freeze(weights, model.graph);
  }
  for (const std::string& name : stops) stop_gradient(settings, name, model);
  complete_freezing(model.graph, "objective");
  if (std::ranges::none_of(model.graph.weights(), has_gradient)) {
    fail("{} freezes every weight of this {}, which leaves nothing to train. Name fewer of {}",
         settings.where(stops.empty() ? kFreeze : kStops), model.name,
         describe_weight_names(model));
  }
}

void read_fine_tuning(const Settings& settings, TrainJob& job) {
  job.pretrained_model = any_path(settings, kPretrainedModelKey);
  std::vector<std::string> frozen = frozen_weights(job.model.graph);
  if (frozen.empty()) return;
  std::ranges::transform(frozen, frozen.begin(), quote);
  log::info("frozen, {} of {} weights: {}", frozen.size(), job.model.graph.weights().size(),
            join(frozen));
}

}  // namespace scull
