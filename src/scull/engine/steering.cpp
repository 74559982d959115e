#include "scull/engine/steering.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/engine/item_ranker.h"
#include "scull/engine/metrics/tasks.h"
#include "scull/engine/progress.h"

namespace scull {
namespace {

/// A smaller share of the best value is no gain. It keeps a run whose rate has decayed to nothing
/// from creeping on.
constexpr double kLeastGain = 1e-6;

double decay_at(const RateSchedule& schedule, double periods, double floor) {
  switch (schedule.decay) {
    case RateSchedule::Decay::kExponential:
      return std::pow(schedule.decay_rate, periods);
    case RateSchedule::Decay::kStep:
      return std::pow(schedule.decay_rate, std::floor(periods));
    case RateSchedule::Decay::kCosine:
      return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * std::min(periods, 1.0))) / 2;
    case RateSchedule::Decay::kNone:
      break;
  }
  return 1;
}

/// The default comes first.
std::vector<std::string> watchable_metrics(Task task) {
  if (task == Task::kRegression) return {"rmse", "mae"};
  if (task == Task::kMatching) return {"PNR", "loss", "accuracy"};
  if (has_only_loss(task)) return {"loss"};
  if (task == Task::kMulticlass) return {"logloss", "accuracy"};
  return {"auc", "group_auc", "PNR", "logloss", "accuracy"};
}

bool is_about_ranks(std::string_view metric) {
  constexpr std::string_view kSampled = "sampled_";
  if (metric.starts_with(kSampled)) metric.remove_prefix(kSampled.size());
  return metric == "hr" || metric == "ndcg" || metric == "recall" || metric == "mrr";
}

/// The name under which validation reports it; by default, the best metric that there is.
std::string ranking_metric(const TrainJob& job, std::string metric) {
  const auto [group, segments, ranking] = with_defaults_of(job.model, job.data.breakdown);
  const Task task = job.model.schema.label().task;
  const bool has_all = task == Task::kRetrieval
                           ? ranking.has_all_items
                           : task == Task::kBinary && !group.empty() && !ranking.cutoffs.empty();
  const bool has_sampled = task == Task::kRetrieval && ranking.negatives > 0;
  if (metric.empty() && !has_all && !has_sampled) return "loss";
  if (metric.empty()) metric = has_all ? "ndcg" : "sampled_ndcg";
  if (!(metric.starts_with("sampled_") ? has_sampled : has_all)) {
    fail("runner.valid_metric is {}, which is not measured. See {}", metric,
         task == Task::kRetrieval ? "runner.rank_all_items and runner.ranking_negatives"
                                  : "data.group and runner.top_k");
  }
  return metric.ends_with("mrr") ? metric : fmt::format("{}@{}", metric, ranking.cutoffs[0]);
}

/// Of several tasks: those of the whole, and then each task's own.
std::vector<std::string> watchable_metrics(const Label& label) {
  if (label.tasks.empty()) return watchable_metrics(label.task);
  const int64_t binary = std::ranges::count(label.tasks, Task::kBinary, &Label::task);
  std::vector<std::string> metrics;
  if (binary > 0) metrics = {"auc", "group_auc", "logloss"};
  metrics.emplace(binary == std::ssize(label.tasks) ? metrics.end() : metrics.begin(), "loss");
  for (const Label& task : label.tasks) {
    for (const std::string& metric : watchable_metrics(task.task)) {
      if (metric != "PNR") metrics.push_back(task_metric(metric, task));
    }
  }
  return metrics;
}

bool is_better_higher(const std::string& metric) {
  if (is_about_ranks(metric.substr(0, metric.find('@')))) return true;
  return metric.starts_with("auc") || metric.starts_with("group_auc") ||
         metric.starts_with("accuracy") || metric == "PNR";
}

}  // namespace

double rate_factor(const RateSchedule& schedule, double learning_rate, int64_t step,
                   double plateau_scale) {
  const double floor =
      schedule.min_learning_rate < learning_rate ? schedule.min_learning_rate / learning_rate : 1;
  const int64_t warmup = schedule.warmup_steps;
  const double periods = static_cast<double>(std::max<int64_t>(step - 1 - warmup, 0)) /
                         static_cast<double>(schedule.decay_steps);
  const double rise = step < warmup ? static_cast<double>(step) / static_cast<double>(warmup) : 1;
  return rise * std::max(floor, plateau_scale * decay_at(schedule, periods, floor));
}

double rate_factor(const TrainJob& job, const Manifest& state, int64_t step) {
  const History& history = state.history;
  return history.guidance.rate_scale * rate_factor(job.supervision.schedule,
                                                   job.optimizer.learning_rate, step,
                                                   history.standing.plateau_scale);
}

std::string watched_metric(const TrainJob& job) {
  const Label& label = job.model.schema.label();
  std::vector<std::string> metrics = watchable_metrics(label);
  if (has_only_matches(job.model)) metrics.clear();
  if (job.model.has_own_loss) metrics.emplace_back("loss");
  const std::string& asked = job.supervision.metric;
  if (is_about_ranks(asked) || (asked.empty() && label.task == Task::kRetrieval)) {
    return ranking_metric(job, asked);
  }
  if (asked.empty()) return metrics[0];
  if (asked == "PNR" && label.task == Task::kBinary && job.data.breakdown.group.empty()) {
    fail("runner.valid_metric is pnr, which needs a column in data.group");
  }
  auto found = std::ranges::find(metrics, asked);
  if (found == metrics.end()) found = std::ranges::find(metrics, to_lower(asked), to_lower);
  if (found == metrics.end()) {
    fail("runner.valid_metric is {}, which this kind of label does not have. Use {}", asked,
         join(metrics, " or "));
  }
  return *found;
}

void judge_epoch(const RateSchedule& schedule, const std::string& metric, const EpochRecord& record,
                 Standing& standing) {
  const bool is_defined = !std::isnan(record.validation.at(metric));
  const std::string loss = record.validation.contains("loss") ? "loss" : "logloss";
  const std::string name = is_defined || !record.validation.contains(loss) ? metric : loss;
  if (!is_defined) {
    log::warn("the validation rows have no {}, for want of {}, so {} is watched", metric,
              metric == "PNR" ? "pairs that are not tied" : "both classes", name);
  }
  const double value = record.validation.at(name);
  const double gain = (is_better_higher(name) ? 1 : -1) * (value - standing.best_value);
  if (!standing.best_epoch || gain > kLeastGain * std::abs(standing.best_value)) {
    standing = {record.epoch, value, 0, standing.plateau_scale};
  } else if (++standing.epochs_without_gain % schedule.plateau_patience == 0) {
    standing.plateau_scale *= schedule.plateau_factor;
  }
}

bool has_stopped_early(const TrainJob& job, const Manifest& state) {
  const int64_t patience = job.supervision.early_stopping;
  const bool is_stale = patience > 0 && state.history.standing.epochs_without_gain >= patience;
  return state.progress.epoch_steps == 0 && (is_stale || state.history.guidance.is_stopped);
}

bool is_finished(const TrainJob& job, const Manifest& state) {
  return state.progress.epochs_done >= job.epochs || has_stopped_early(job, state);
}

}  // namespace scull
