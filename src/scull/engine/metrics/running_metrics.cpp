#include "scull/engine/metrics/running_metrics.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull {
namespace {

// Saved counters are pairs of a position and a value. After a pair with this position, the values
// are the bits of doubles: the totals in this order, and then the histogram's cells or a
// matching task's pairs. Each of several tasks then follows in the same form.
constexpr int64_t kRealsFollow = -1;
constexpr std::array kSavedTotals{&Totals::rows,           &Totals::weight,       &Totals::loss,
                                  &Totals::correct,        &Totals::labels,       &Totals::scores,
                                  &Totals::absolute_error, &Totals::squared_error};

// These came later, and so follow all else.
constexpr std::array kLastTotals{&Totals::own_loss_rows, &Totals::log_loss};

std::vector<double Totals::*> saved_totals(Task task) {
  std::vector<double Totals::*> members(kSavedTotals.begin(), kSavedTotals.end());
  if (task == Task::kMatching) {
    members.insert(members.end(), {&Totals::concordant, &Totals::discordant});
  }
  return members;
}

std::vector<int64_t> unpack(std::span<const int64_t> pairs, size_t count) {
  std::vector<int64_t> values(count);
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i] < 0 || std::cmp_greater_equal(pairs[i], count)) {
      fail("the saved metric counters are out of range");
    }
    values[pairs[i]] = pairs[i + 1];
  }
  return values;
}

}  // namespace

RunningMetrics::RunningMetrics(Task task) : task_(task) {
  if (task == Task::kBinary) histogram_.emplace();
}

RunningMetrics::RunningMetrics(const Label& label) : RunningMetrics(label.task) {
  tasks_ = label.tasks;
  for (const Label& task : tasks_) of_tasks_.emplace_back(task.task);
}

void RunningMetrics::add(const ScoredRows& rows) {
  totals_.add(task_, rows);
  for (size_t task = 0; task < tasks_.size(); ++task) {
    of_tasks_[task].add(task_rows_.select(rows, task));
  }
  if (!histogram_) return;
  for (size_t row = 0; row < rows.size(); ++row) {
    histogram_->add(rows.scores[row], rows.labels[row], rows.weight(row));
  }
}

MetricValues RunningMetrics::values() const {
  MetricValues named = totals_.values(task_);
  if (histogram_) {
    const double bucketed = histogram_->paddle_auc();
    named["auc"] = histogram_->fine_auc();
    named["auc_bucketed"] = std::isnan(bucketed) ? 0 : bucketed;  // As PaddleRec has it.
  }
  std::vector<MetricValues> of_each;
  of_each.reserve(of_tasks_.size());
  for (const RunningMetrics& task : of_tasks_) of_each.push_back(task.values());
  add_task_metrics(tasks_, of_each, named);
  return named;
}

std::string_view RunningMetrics::headline_name() const {
  if (task_ == Task::kBinary || std::ranges::count(tasks_, Task::kBinary, &Label::task) > 0) {
    return "auc";
  }
  if (task_ == Task::kMultitask || has_only_loss(task_)) return "loss";
  return task_ == Task::kRegression ? "rmse" : "accuracy";
}

double RunningMetrics::headline() const {
  if (histogram_) return histogram_->fine_auc();
  if (!has_values()) return NAN;
  return values().at(std::string(headline_name()));
}

void RunningMetrics::append_state(std::vector<double>& values) const {
  for (const auto member : saved_totals(task_)) values.push_back(totals_.*member);
  if (histogram_) std::ranges::copy(histogram_->cells(), std::back_inserter(values));
  for (const auto member : kLastTotals) values.push_back(totals_.*member);
  for (const RunningMetrics& task : of_tasks_) task.append_state(values);
}

std::span<const double> RunningMetrics::take_state(std::span<const double> values) {
  const auto take = [&](size_t count) {
    return std::exchange(values, values.subspan(count)).first(count);
  };
  for (const auto member : saved_totals(task_)) totals_.*member = take(1)[0];
  if (histogram_) histogram_->restore(take(histogram_->cells().size()));
  for (const auto member : kLastTotals) totals_.*member = take(1)[0];
  for (RunningMetrics& task : of_tasks_) values = task.take_state(values);
  return values;
}

std::vector<int64_t> RunningMetrics::counters() const {
  std::vector<double> values;
  append_state(values);
  std::vector<int64_t> saved{kRealsFollow, 0};
  for (int64_t position = 0; position < std::ssize(values); ++position) {
    const double value = values[position];
    if (value != 0) saved.insert(saved.end(), {position, std::bit_cast<int64_t>(value)});
  }
  return saved;
}

void RunningMetrics::restore(const std::vector<int64_t>& saved) {
  if (saved.size() < 2 || saved[0] != kRealsFollow) return restore_format_1(saved);
  std::vector<double> values;
  append_state(values);
  std::ranges::transform(unpack(std::span(saved).subspan(2), values.size()), values.begin(),
                         [](int64_t bits) { return std::bit_cast<double>(bits); });
  take_state(values);
}

/// There the values are counts: rows, correct rows, the bits of the loss, and the cells.
void RunningMetrics::restore_format_1(const std::vector<int64_t>& saved) {
  constexpr int64_t kFirstCell = 3;
  if (!histogram_) fail("the saved metric counters are those of another task");
  const std::vector<int64_t> counts = unpack(saved, kFirstCell + histogram_->cells().size());
  histogram_->restore(std::vector<double>(counts.begin() + kFirstCell, counts.end()));
  totals_ = {.rows = static_cast<double>(counts[0]),
             .weight = static_cast<double>(counts[0]),
             .loss = std::bit_cast<double>(counts[2]),
             .correct = static_cast<double>(counts[1]),
             .scores = NAN};
  for (const ScoreHistogram::Bucket& bucket : histogram_->buckets()) {
    totals_.labels += bucket.positives;
  }
}

double value_in(const MetricValues& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? NAN : found->second;
}

std::string to_string(const MetricValues& values) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : values) {
    parts.push_back(std::isnan(value) ? name + " undefined"
                                      : fmt::format("{} {:.6f}", name, value));
  }
  return join(parts);
}

}  // namespace scull
