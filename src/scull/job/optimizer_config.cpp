#include "scull/job/optimizer_config.h"

#include "scull/base/log.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {
namespace {

std::string optimizer_key(std::string_view name) {
  return fmt::format("hyper_parameters.optimizer.{}", name);
}

}  // namespace

std::vector<Key> optimizer_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  constexpr Bounds kDecay{0, 0.9999999};
  return {
      choice("hyper_parameters.optimizer.class", kShapesWeights, "Adam",
             "sgd momentum adagrad adam adamw ftrl",
             "The update rule. `ftrl` is FTRL-Proximal: it takes the penalties below as its own "
             "lambdas, and L1 then gives exact zeros."),
      real("hyper_parameters.optimizer.learning_rate", kShapesWeights, "0.001", {},
           "The size of a step, before any schedule."),
      real("hyper_parameters.optimizer.momentum", kShapesWeights, "", kDecay,
           "Momentum steps along a sum of the gradients, of which each step keeps this share. 0.9 "
           "if not given."),
      real("hyper_parameters.optimizer.beta1", kShapesWeights, "0.9", kDecay,
           "Adam's decay of the mean."),
      real("hyper_parameters.optimizer.beta2", kShapesWeights, "0.999", kDecay,
           "Adam's decay of the variance."),
      real("hyper_parameters.optimizer.epsilon", kShapesWeights, "", {1e-20},
           "Added to the denominator; FTRL's beta. If not given, 1e-8 for Adam and AdamW, and "
           "1e-6 for Adagrad and FTRL."),
      real("hyper_parameters.optimizer.weight_decay", kShapesWeights, "", {},
           "AdamW shrinks each weight that it updates, biases aside, by this times the learning "
           "rate. 0.01 if not given."),
      flag("hyper_parameters.adam_d2sum", kShapesWeights, "false",
           "True replaces Adam by [the rule of PaddleRec's servers](tables.md#table-parameters)."),
      flag("hyper_parameters.optimizer.lazy_mode", kShapesWeights, "",
           "True updates only the table rows that a batch reads, and false updates every row at "
           "every step. If not given, a table is lazy unless it has a penalty and the rule is not "
           "FTRL."),
      flag("hyper_parameters.optimizer.adam_lazy_mode", kShapesWeights, "",
           "Another name for `lazy_mode`."),
      real("hyper_parameters.optimizer.clip_by_norm", kShapesWeights, "0", {},
           "Scale all gradients down together when their norm exceeds this, before penalties are "
           "added. 0 is never."),
      real("hyper_parameters.optimizer.average_window", kShapesWeights, "0", {0, 1},
           "Validate, score and save with the [mean of the weights](training.md#averaging) over "
           "about this share of the steps, the latest ones. 0 is no averaging."),
      real("hyper_parameters.optimizer.l1", kShapesWeights, "", {},
           "Adds this times `sign(w)` to the gradient of each weight that is not a table or a "
           "bias, in place of the model's own."),
      real("hyper_parameters.optimizer.l2", kShapesWeights, "", {}, "The same, times `w`."),
      real("hyper_parameters.optimizer.table_l1", kShapesWeights, "", {}, "As `l1`, for tables."),
      real("hyper_parameters.optimizer.table_l2", kShapesWeights, "", {}, "As `l2`, for tables."),
  };
}

Optimizer read_optimizer(const Settings& settings) {
  Optimizer optimizer{.learning_rate = settings.real(optimizer_key("learning_rate")),
                      .beta1 = settings.real(optimizer_key("beta1")),
                      .beta2 = settings.real(optimizer_key("beta2")),
                      .clip_norm = settings.real(optimizer_key("clip_by_norm")),
                      .average_window = settings.real(optimizer_key("average_window"))};
  if (const std::string key = "hyper_parameters.clip_by_norm";
      has_role(settings, key, Key::Role::kShapesWeights) &&
      !settings.given(optimizer_key("clip_by_norm"))) {
    optimizer.clip_norm = settings.real(key);  // Where dcn_v2's stock config has it.
  }
  const std::string& rule = settings.text(optimizer_key("class"));
  if (rule == "sgd") optimizer.rule = Optimizer::Rule::kSgd;
  if (rule == "adam" && settings.flag("hyper_parameters.adam_d2sum")) {
    optimizer.rule = Optimizer::Rule::kD2Sum;
  }
  if (rule == "adagrad" || rule == "ftrl") {
    optimizer.rule = rule == "ftrl" ? Optimizer::Rule::kFtrl : Optimizer::Rule::kAdagrad;
    optimizer.epsilon = 1e-6;
  }
  if (const std::string key = optimizer_key("momentum"); rule == "momentum") {
    optimizer.rule = Optimizer::Rule::kMomentum;
    optimizer.beta1 = settings.has(key) ? settings.real(key) : 0.9;
  } else if (settings.has(key)) {
    log::warn("{} has no effect unless the class is Momentum", settings.where(key));
  }
  if (const std::string key = optimizer_key("weight_decay"); rule == "adamw") {
    optimizer.rule = Optimizer::Rule::kAdamW;
    optimizer.weight_decay = settings.has(key) ? settings.real(key) : 0.01;
  } else if (settings.has(key)) {
    log::warn("{} has no effect unless the class is AdamW", settings.where(key));
  }
  if (const std::string key = optimizer_key("epsilon"); settings.has(key)) {
    optimizer.epsilon = settings.real(key);
  }
  for (const std::string& key : {optimizer_key("adam_lazy_mode"), optimizer_key("lazy_mode")}) {
    if (!settings.has(key)) continue;
    if (optimizer.lazy == !settings.flag(key))
      fail("{} contradicts adam_lazy_mode. Keep one of them", settings.where(key));
    optimizer.lazy = settings.flag(key);
  }
  return optimizer;
}

void override_penalties(const Settings& settings, Graph& graph) {
  for (Weight& weight : graph.weights()) {
    if (weight.kind == Weight::Kind::kBias || weight.kind == Weight::Kind::kState) continue;
    const std::string prefix = optimizer_key(weight.kind == Weight::Kind::kTable ? "table_" : "");
    if (settings.has(prefix + "l1")) weight.penalty.l1 = settings.real(prefix + "l1");
    if (settings.has(prefix + "l2")) weight.penalty.l2 = settings.real(prefix + "l2");
  }
}

}  // namespace scull
