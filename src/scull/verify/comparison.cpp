#include "scull/verify/comparison.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "scull/base/log.h"
#include "scull/data/loader.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/label_file.h"
#include "scull/engine/slot_binding.h"

namespace scull::verify {
namespace {

/// Follows one source through a pass.
class Tally {
 public:
  /// The label must outlive it.
  Tally(std::string name, const Label& label, const Breakdown& breakdown, bool has_labels)
      : label_(label),
        measurement_(label, breakdown),
        outcome_{.name = std::move(name)},
        is_measurable_(has_labels) {}

  std::vector<std::string> columns() const { return measurement_.columns(); }

  std::span<const float> scores() const { return scores_; }

  /// `first` and `baseline` have had this batch, or are this one. `labelled` lacks only the scores
  /// and losses.
  void add(std::span<const float> scores, const Tally& first, const Tally& baseline,
           ScoredRows labelled, const Batch& batch) {
    scores_.assign(scores.begin(), scores.end());
    SCULL_ASSERT(scores_.size() == first.scores_.size());
    const size_t width = scores.size() / batch.rows;
    for (size_t begin = 0; begin < scores.size(); begin += width) {
      ++rows_;
      const bool is_valid = make_valid(std::span(scores_).subspan(begin, width));
      if (!is_valid) ++outcome_.invalid_rows;
      for (size_t index = begin; index < begin + width; ++index) {
        const auto widen = [&](Difference& largest, const Tally& other) {
          const double size =
              is_valid ? std::abs(double{scores_[index]} - other.scores_[index]) : INFINITY;
          if (size > largest.size) largest = {size, rows_};
        };
        widen(outcome_.difference, first);
        widen(outcome_.from_baseline, baseline);
      }
    }
    const bool lacks_labels =
        has_only_loss(label_.task) || (label_.task == Task::kMatching && labelled.queries.empty());
    if (lacks_labels || outcome_.invalid_rows > 0) is_measurable_ = false;
    if (!is_measurable_) return;
    const std::vector<double> exact(scores_.begin(), scores_.end());
    losses_.clear();
    for (size_t row = 0; row < labelled.size(); ++row) {
      labelled.loss_sum +=
          append_losses(label_, std::span(exact).subspan(row * width, width),
                        labelled.labels.subspan(row * labelled.tasks, labelled.tasks), losses_);
    }
    labelled.scores = scores_;
    labelled.losses = losses_;
    measurement_.add(labelled, batch.kept);
  }

  Outcome finish() {
    if (is_measurable_) outcome_.measured = measurement_.finish();
    return outcome_;
  }

 private:
  /// Whether they are valid, but for the last bits by which a runtime's sigmoid may overshoot.
  bool make_valid(std::span<float> scores) const {
    constexpr float kOvershoot = 1e-6F;
    if (!are_finite(scores)) return false;
    for (size_t column = 0; column < scores.size(); ++column) {
      const Task task = label_.tasks.empty() ? label_.task : label_.tasks[column].task;
      if (task != Task::kBinary && task != Task::kMulticlass) continue;
      float& score = scores[column];
      if (score < -kOvershoot || score > 1 + kOvershoot) return false;
      score = std::abs(std::clamp(score, 0.0F, 1.0F));  // Not -0, whose bits would sort last.
    }
    return true;
  }

  const Label& label_;
  Measurement measurement_;
  Outcome outcome_;
  bool is_measurable_;
  int64_t rows_ = 0;
  std::vector<float> scores_;
  std::vector<float> losses_;
};

bool gives_a_row(Context& context, LoaderOptions rows) {
  rows.batch_size = 1;
  Loader loader(context.file_system, context.team, std::move(rows));
  Batch batch = loader.make_batch();
  return loader.next(batch);
}

}  // namespace

LoaderOptions rows_to_compare(Context& context, const Manifest& manifest, const DataPass& data) {
  LoaderOptions rows = loader_options(context.file_system, manifest, data);
  if (std::ranges::any_of(rows.files, &DataFile::is_stream))
    return bind_slots(context, rows, &manifest);

  // Each format has its own way to lack a label, so the only test is to read a row.
  std::string fault = "no row has one";
  try {
    LoaderOptions labelled = bind_slots(context, rows, &manifest);
    if (gives_a_row(context, labelled)) return labelled;
  } catch (const InputError& error) {
    fault = error.what();
  }
  rows.needs_label = false;
  rows = bind_slots(context, std::move(rows), &manifest);
  if (gives_a_row(context, rows)) {
    log::info("only scores are compared, since labels cannot be read: {}", fault);
  }
  return rows;
}

Report Comparison::report(size_t outcome) const {
  const Measured& measured = outcomes[outcome].measured;
  return {.rows = rows,
          .rows_rejected = rows_rejected,
          .metrics = measured.metrics,
          .segments = measured.segments};
}

Comparison compare(Context& context, LoaderOptions rows, const DataPass& data,
                   std::vector<TableGroup> table_groups, const std::vector<ScoreSource>& sources) {
  Comparison comparison{.task = rows.schema.label().task};
  // Those of a matching task come from a file of their own.
  const bool has_labels = rows.needs_label || comparison.task == Task::kMatching;
  std::deque<Tally> tallies;
  for (const ScoreSource& source : sources) {
    tallies.emplace_back(source.name, rows.schema.label(), data.breakdown, has_labels);
  }
  if (has_labels) rows.keep = tallies.front().columns();
  LabelFile labels(context.file_system, data, rows);
  Feed feed(context.file_system, context.team, rows, std::move(table_groups));
  while (const IndexedBatch* indexed = feed.next()) {
    const Batch& batch = indexed->batch;
    ScoredRows labelled = scored_rows(rows.schema, batch, {});
    labels.attach(batch, labelled);
    for (size_t index = 0; index < sources.size(); ++index) {
      const ScoreSource& source = sources[index];
      tallies[index].add(source.score(*indexed), tallies[0], tallies[source.baseline], labelled,
                         batch);
    }
    for (const float score : tallies[0].scores()) {
      comparison.largest_score = std::max(comparison.largest_score, double{std::abs(score)});
    }
    comparison.rows += batch.rows;
  }
  if (comparison.rows == 0) fail("{}: there is no row to score", data.path);
  labels.finish();
  comparison.rows_rejected = feed.rows_rejected();
  if (comparison.rows_rejected > 0) log::warn("{} bad rows were skipped", comparison.rows_rejected);
  for (Tally& tally : tallies) comparison.outcomes.push_back(tally.finish());
  return comparison;
}

}  // namespace scull::verify
