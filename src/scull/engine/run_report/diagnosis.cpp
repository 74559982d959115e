#include "scull/engine/run_report/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "scull/engine/evaluate.h"
#include "scull/engine/slot_binding.h"
#include "scull/engine/training_rows.h"

namespace scull {
namespace {

/// One row in this many trained ones may be scored for the curves, and as many again for the slots.
constexpr int64_t kTrainedPerScored = 30;
/// Even a short run gets this many, since fewer would show only noise.
constexpr int64_t kLeastForCurves = 5'000;
constexpr int64_t kLeastForSlots = 20'000;
constexpr Range kSampledRows{100, 20'000};
constexpr int64_t kSampledBytes = 100'000'000;
constexpr size_t kMostOutcomes = 50'000;
constexpr double kCalibrationBins = 15;
constexpr double kCurvePoints = 200;

/// A row, or several with nearly one score.
struct Outcome {
  double score = 0;
  double truth = 0;
  double weight = 0;
};

double total_weight(const std::vector<Outcome>& outcomes) {
  double total = 0;
  for (const Outcome& outcome : outcomes) total += outcome.weight;
  return total;
}

std::vector<Point> calibration_of(std::vector<Outcome> outcomes) {
  std::ranges::stable_sort(outcomes, {}, &Outcome::score);
  const double bin_weight = total_weight(outcomes) / kCalibrationBins;
  std::vector<Outcome> sums;
  double behind = 0;
  for (const Outcome& outcome : outcomes) {
    if (behind >= bin_weight * static_cast<double>(sums.size()) * (1 - 1e-9)) sums.emplace_back();
    sums.back().score += outcome.weight * outcome.score;
    sums.back().truth += outcome.weight * outcome.truth;
    sums.back().weight += outcome.weight;
    behind += outcome.weight;
  }
  std::vector<Point> points;
  points.reserve(sums.size());
  for (const Outcome& sum : sums)
    points.push_back({sum.score / sum.weight, sum.truth / sum.weight});
  return points;
}

/// The outcomes are in order of rising score. Empty unless both classes occur.
std::vector<Point> roc_of(const std::vector<Outcome>& outcomes) {
  Point total;
  for (const Outcome& outcome : outcomes) {
    total.x += outcome.weight * (1 - outcome.truth);
    total.y += outcome.weight * outcome.truth;
  }
  if (total.x * total.y == 0) return {};
  std::vector<Point> points{{1, 1}};
  Point at{1, 1};
  for (const Outcome& outcome : outcomes) {
    at.x = std::max(0.0, at.x - outcome.weight * (1 - outcome.truth) / total.x);
    at.y = std::max(0.0, at.y - outcome.weight * outcome.truth / total.y);
    if (points.back().x - at.x + points.back().y - at.y >= 1 / kCurvePoints) points.push_back(at);
  }
  points.push_back({0, 0});
  return points;
}

/// It stops short of the worst hundredth, which would squeeze the rest against the axis.
std::vector<Point> errors_of(std::vector<Outcome> outcomes) {
  const auto error = [](const Outcome& outcome) { return std::abs(outcome.score - outcome.truth); };
  std::ranges::stable_sort(outcomes, {}, error);
  const double total = total_weight(outcomes);
  std::vector<Point> points{{0, 0}};
  double share = 0;
  for (const Outcome& outcome : outcomes) {
    if (share >= 0.99) break;
    share += outcome.weight / total;
    if (share - points.back().y >= 1 / kCurvePoints) points.push_back({error(outcome), share});
  }
  return points;
}

/// An outcome's score is a positive's lead over a negative.
std::vector<Point> leads_of(std::vector<Outcome> outcomes) {
  std::ranges::sort(outcomes, {}, &Outcome::score);
  std::vector<Point> points;
  for (size_t index = 0; index < outcomes.size(); ++index) {
    const double share = static_cast<double>(index + 1) / static_cast<double>(outcomes.size());
    if (points.empty() || share == 1 || share - points.back().y >= 1 / kCurvePoints) {
      points.push_back({outcomes[index].score, share});
    }
  }
  return points;
}

/// Gathers, in bounded memory, what a task's curves are drawn from.
class Outcomes {
 public:
  explicit Outcomes(const Label& label) : task_(label.task), classes_(label.classes.size()) {
    for (const Label& task : label.tasks) of_tasks_.emplace_back(task);
  }

  void add(const ScoredRows& rows) {
    for (size_t task = 0; task < of_tasks_.size(); ++task) {
      of_tasks_[task].add(task_rows_.select(rows, task));
    }
    if (task_ == Task::kMultitask) return;
    for (size_t row = 0; row < rows.size(); ++row) {
      const double weight = rows.weight(row);
      if (task_ == Task::kBinary) {
        histogram_.add(rows.scores[row], rows.labels[row], weight);
      } else if (task_ == Task::kMulticlass) {
        add_choice(rows.scores_of(row), static_cast<size_t>(rows.labels[row]), weight);
      } else if (task_ == Task::kMatching) {
        for (const float negative : rows.negatives_of(row)) sample({rows.scores[row] - negative});
      } else if (weight > 0) {
        sample({rows.scores[row], rows.labels[row], weight});
      }
    }
  }

  void draw(Diagnosis& diagnosis) const {
    for (const Outcomes& task : of_tasks_) task.draw(diagnosis.tasks.emplace_back());
    if (task_ == Task::kMatching) {
      diagnosis.leads = leads_of(sampled_);
      return;
    }
    std::vector<Outcome> outcomes = sampled_;
    for (const ScoreHistogram::Bucket& bucket : histogram_.buckets()) {
      const double weight = bucket.negatives + bucket.positives;
      outcomes.push_back({bucket.score, bucket.positives / weight, weight});
    }
    diagnosis.calibration = calibration_of(outcomes);
    if (task_ == Task::kBinary) diagnosis.roc = roc_of(outcomes);
    if (task_ == Task::kRegression) diagnosis.errors = errors_of(outcomes);
    diagnosis.classes = classes_;
  }

 private:
  void add_choice(std::span<const float> chances, size_t actual, double weight) {
    const size_t chosen = std::ranges::max_element(chances) - chances.begin();
    histogram_.add(std::min(chances[chosen], 1.0F), chosen == actual ? 1 : 0, weight);
    classes_[actual].actual += weight;
    classes_[chosen].chosen += weight;
    if (chosen == actual) classes_[actual].correct += weight;
  }

  void sample(const Outcome& outcome) {
    ++offered_;
    if (sampled_.size() < kMostOutcomes) {
      sampled_.push_back(outcome);
    } else if (const uint64_t place = random_.below(offered_); place < kMostOutcomes) {
      sampled_[place] = outcome;
    }
  }

  Task task_;
  ScoreHistogram histogram_;
  std::vector<ClassTally> classes_;
  std::vector<Outcome> sampled_;
  uint64_t offered_ = 0;
  Random random_{2};
  std::vector<Outcomes> of_tasks_;
  TaskRows task_rows_;
};

}  // namespace

Diagnosis diagnose(Context& context, const TrainJob& job, const SavedModel& saved,
                   int64_t trained_rows) {
  const Manifest& manifest = saved.manifest();
  Diagnosis diagnosis;
  diagnosis.is_of_validation = job.validation_data.exists();
  // Not `training_rows`, whose sampling would spoil the calibration.
  const LoaderOptions rows =
      bind_slots(context, diagnosis.is_of_validation
                              ? validation_rows(context.file_system, job, manifest.model)
                              : loader_options(context.file_system, manifest, job.data));
  const Schema& schema = rows.schema;
  const int64_t affordable = trained_rows / kTrainedPerScored;
  const int64_t passes = std::ssize(input_slot_names(schema)) + 1;
  const int64_t wanted =
      std::min(std::max(affordable, kLeastForSlots) / passes, kSampledBytes / schema.row_bytes());
  RowSample sample(schema, std::clamp(wanted, kSampledRows.begin, kSampledRows.end));
  Outcomes outcomes(schema.label());

  Scorer scorer(context, saved, schema, rows.batch_size, /*with_loss=*/true);
  MeasureOptions options;
  options.label = "report";
  if (!diagnosis.is_of_validation) options.most_rows = std::max(affordable, kLeastForCurves);
  options.observe = [&](const Batch& batch, const ScoredRows& scored) {
    sample.offer(batch);
    outcomes.add(scored);
  };
  Breakdown breakdown = job.data.breakdown;
  // Ranking all items could take far longer than training did.
  if (!diagnosis.is_of_validation) breakdown.ranking.has_all_items = false;
  diagnosis.measured = measure(context, scorer, rows, breakdown, options);
  outcomes.draw(diagnosis);
  diagnosis.sampled_rows = sample.rows().rows;
  diagnosis.slots = permutation_importance(scorer, schema, sample.rows(), rows.batch_size);
  return diagnosis;
}

}  // namespace scull
