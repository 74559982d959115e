#include "scull/job/supervision_config.h"

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"
#include "scull/job/labels_config.h"
#include "scull/job/recall_config.h"

namespace scull {
namespace {

constexpr std::string_view kEarlyStopping = "runner.early_stopping";
constexpr std::string_view kMetric = "runner.valid_metric";
constexpr std::string_view kWarmStart = "runner.warm_start";
constexpr std::string_view kSchedule = "hyper_parameters.optimizer.schedule";
constexpr std::string_view kWarmupSteps = "hyper_parameters.optimizer.warmup_steps";
constexpr std::string_view kDecaySteps = "hyper_parameters.optimizer.decay_steps";
constexpr std::string_view kDecayRate = "hyper_parameters.optimizer.decay_rate";
constexpr std::string_view kPlateauFactor = "hyper_parameters.optimizer.plateau_factor";
constexpr std::string_view kPlateauPatience = "hyper_parameters.optimizer.plateau_patience";
constexpr std::string_view kMinRate = "hyper_parameters.optimizer.min_learning_rate";
constexpr std::string_view kGroup = "data.group";
constexpr std::string_view kSegments = "runner.metrics_by";

/// For a key that takes `false` as well as a value.
bool is_off(const Settings& settings, std::string_view key) {
  if (!settings.has(key)) return true;
  const std::string word = to_lower(settings.text(key));
  return word == "false" || word == "no" || word == "off";
}

int64_t read_early_stopping(const Settings& settings) {
  if (is_off(settings, kEarlyStopping)) return 0;
  const std::string& text = settings.text(kEarlyStopping);
  const int64_t epochs = parse_integer(text).value_or(-1);
  if (epochs < 0) {
    fail("{} must be a number of epochs, such as 2, or false, but is {}",
         settings.where(kEarlyStopping), quote(text));
  }
  return epochs;
}

std::optional<std::string> read_warm_start(const Settings& settings) {
  if (is_off(settings, kWarmStart)) return std::nullopt;
  const std::string word = to_lower(settings.text(kWarmStart));
  if (word == "true" || word == "yes" || word == "on") return "";
  return any_path(settings, kWarmStart);
}

void read_schedule(const Settings& settings, Supervision& supervision) {
  using enum RateSchedule::Decay;
  RateSchedule& schedule = supervision.schedule;
  const std::string& name = settings.text(kSchedule);
  if (name == "exponential") schedule.decay = kExponential;
  if (name == "step") schedule.decay = kStep;
  if (name == "cosine") schedule.decay = kCosine;
  std::vector<std::string> idle;
  const auto is_used = [&](std::string_view key, bool is_needed) {
    if (is_needed && !settings.has(key)) {
      fail("{} is {}, which needs {}", settings.where(kSchedule), name, key);
    }
    if (!is_needed && settings.has(key)) idle.emplace_back(key);
    return is_needed;
  };
  const bool decays = is_used(kDecaySteps, schedule.decay != kNone);
  const bool has_rate = is_used(kDecayRate, decays && schedule.decay != kCosine);
  if (!idle.empty()) {
    log::warn("these keys have no effect while {} is {}: {}", kSchedule, name, join(idle));
  }
  if (decays) schedule.decay_steps = settings.integer(kDecaySteps);
  if (has_rate) schedule.decay_rate = settings.real(kDecayRate);
  if (schedule.decay_steps == 0) fail("{} must be above 0", settings.where(kDecaySteps));
  schedule.warmup_steps = settings.integer(kWarmupSteps);
  schedule.plateau_factor = settings.real(kPlateauFactor);
  schedule.plateau_patience = settings.integer(kPlateauPatience);
  schedule.min_learning_rate = settings.real(kMinRate);

  const auto note = [&](std::string_view key, bool has_effect, const auto& value) {
    supervision.identity.emplace(key, has_effect ? fmt::format("{}", value) : Supervision::kUnset);
  };
  const bool has_plateau = schedule.plateau_factor < 1;
  note(kSchedule, decays, name);
  note(kDecaySteps, decays, schedule.decay_steps);
  note(kDecayRate, has_rate, schedule.decay_rate);
  note(kWarmupSteps, schedule.warmup_steps > 0, schedule.warmup_steps);
  note(kPlateauFactor, has_plateau, schedule.plateau_factor);
  note(kPlateauPatience, has_plateau, schedule.plateau_patience);
  note(kMinRate, decays || has_plateau, schedule.min_learning_rate);
}

}  // namespace

// The schedule's keys shape the weights only where they have an effect, so they join a run's
// identity through `Supervision::identity`.
std::vector<Key> supervision_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  return {
      choice(kSchedule, kOperational, "constant", "constant exponential step cosine",
             "How the learning rate [decays](training.md#the-learning-rate)."),
      integer(kWarmupSteps, kOperational, "0", {},
              "The rate rises in a straight line over this many steps, before any decay."),
      integer(kDecaySteps, kOperational, "", {},
              "With `exponential` or `step`, the steps in which the rate falls by `decay_rate`. "
              "With `cosine`, the steps in which it reaches `min_learning_rate`."),
      real(kDecayRate, kOperational, "", {0, 1}, "See `decay_steps`."),
      real(kPlateauFactor, kOperational, "1", {0, 1},
           "Multiplies the rate whenever validation has shown no gain for `plateau_patience` "
           "epochs in a row."),
      integer(kPlateauPatience, kOperational, "1", {1}, "See `plateau_factor`."),
      real(kMinRate, kOperational, "0", {}, "No decay takes the rate below this."),

      text(kEarlyStopping, kOperational, "",
           "A number of epochs. Training stops when validation has shown no gain for that many in "
           "a row. 0 or `false` is never."),
      text(kMetric, kOperational, "",
           "The metric that tells the best epoch: `auc`, `group_auc`, `logloss`, `accuracy`, "
           "`rmse`, `mae`, `pnr`, `loss`, one task's, such as `auc_click`, or a "
           "[ranking metric](recall.md#metrics) at the first of `top_k`: `hr`, `ndcg`, `recall` "
           "or `mrr`, each also with `sampled_` before it. If not given, `auc` for a binary label, "
           "`logloss` for several classes, `rmse` for a regression, `pnr` for dssm and "
           "multiview-simnet, and `ndcg` for a recall model without a label."),
      text(kGroup, kOperational, "",
           "A column, such as the user's id, to measure `group_auc` and the pair order by."),
      labels_file_key(),
      texts(kSegments, kOperational,
            "Columns. Validation and scoring also measure the rows of each of their values."),
      text(kWarmStart, kOperational, "",
           "A saved model to [start from](training.md#warm-start), as far as it matches, or `true` "
           "for the best one in `model_save_path`. `--warm-start` sets it."),
      flag("runner.use_visual", kOperational, "true",
           "Write curves for TensorBoard into the run's folder."),
      flag("runner.report", kOperational, "true", "Write `report.html` into the run's folder."),
  };
}

Supervision read_supervision(const Settings& settings, bool has_validation) {
  Supervision supervision;
  supervision.metric = settings.text_or_empty(kMetric);
  const std::string metric = to_lower(supervision.metric);
  // `PNR`, the share of the pairs that are in order, ranks epochs as `pnr` does, and is bounded.
  if (metric == "pnr") supervision.metric = "PNR";
  supervision.early_stopping = read_early_stopping(settings);
  read_schedule(settings, supervision);
  supervision.warm_start = read_warm_start(settings);
  supervision.writes_events = settings.flag("runner.use_visual");
  supervision.writes_report = settings.flag("runner.report");
  if (supervision.steers() && !has_validation) {
    fail("{} needs validation data. Set runner.valid_data_dir or runner.valid_fraction",
         settings.where(supervision.early_stopping > 0 ? kEarlyStopping : kPlateauFactor));
  }
  if (metric.starts_with("group_auc") && !settings.has(kGroup)) {
    fail("{} is {}, which needs a column in {}", settings.where(kMetric), metric, kGroup);
  }
  return supervision;
}

Breakdown read_breakdown(const Settings& settings) {
  Breakdown breakdown;
  breakdown.group = settings.text_or_empty(kGroup);
  if (settings.has(kSegments)) breakdown.segments = settings.texts(kSegments);
  breakdown.ranking = read_ranking(settings);
  return breakdown;
}

}  // namespace scull
