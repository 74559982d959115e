#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/engine/metrics/score_histogram.h"
#include "scull/engine/metrics/tasks.h"
#include "scull/engine/metrics/totals.h"

namespace scull {

/// A task's metrics over the rows added so far, in constant memory and time. A binary task's `auc`
/// comes from a histogram.
class RunningMetrics {
 public:
  /// Not for several tasks, which need their label.
  explicit RunningMetrics(Task task);
  explicit RunningMetrics(const Label& label);

  void add(const ScoredRows& rows);

  int64_t rows() const { return static_cast<int64_t>(totals_.rows); }
  const Totals& totals() const { return totals_; }
  /// False while a matching task's rows have had no negative, and so no loss.
  bool has_values() const { return task_ != Task::kMatching || totals_.weight > 0; }
  double mean_loss() const { return totals_.loss / totals_.weight; }
  MetricValues values() const;
  /// The one metric that progress shows: `auc`, `accuracy` or `rmse`. Several tasks show their mean
  /// `auc`, or their `loss` if none is binary.
  std::string_view headline_name() const;
  double headline() const;
  /// Only a binary task has one.
  const std::optional<ScoreHistogram>& histogram() const { return histogram_; }

  /// Of several tasks: each one's label, and its own metrics. Otherwise empty.
  const std::vector<Label>& tasks() const { return tasks_; }
  const std::vector<RunningMetrics>& of_tasks() const { return of_tasks_; }

  /// The whole state, to save.
  std::vector<int64_t> counters() const;
  /// Takes the counters of format 1 too. They lack what `calibration` needs, which is then NaN.
  void restore(const std::vector<int64_t>& saved);

 private:
  void append_state(std::vector<double>& values) const;
  /// Returns the values that are left.
  std::span<const double> take_state(std::span<const double> values);
  void restore_format_1(const std::vector<int64_t>& saved);

  Task task_;
  Totals totals_;
  std::optional<ScoreHistogram> histogram_;
  std::vector<Label> tasks_;
  std::vector<RunningMetrics> of_tasks_;
  TaskRows task_rows_;
};

/// NaN for a metric that is not among them.
double value_in(const MetricValues& values, const std::string& name);

/// Such as `auc 0.712000, logloss 0.530000`.
std::string to_string(const MetricValues& values);

}  // namespace scull
