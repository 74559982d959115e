#include "scull/engine/evaluate.h"

#include <algorithm>
#include <cmath>

#include "scull/base/log.h"
#include "scull/data/retrieval.h"
#include "scull/engine/analogies.h"
#include "scull/engine/item_ranker.h"
#include "scull/engine/label_file.h"
#include "scull/engine/progress.h"
#include "scull/engine/result_dump.h"
#include "scull/engine/score_file.h"
#include "scull/engine/slot_binding.h"
#include "scull/job/labels_config.h"

namespace scull {
namespace {

Report conclude(Measurement& measurement, int64_t rows_rejected, const LoaderOptions& rows) {
  Report report{.rows = measurement.running().rows(), .rows_rejected = rows_rejected};
  if (report.rows == 0) {
    fail("{}{}: there is no row to score", rows.files[0].path,
         rows.files.size() > 1 ? " and the files after it" : "");
  }
  if (rows_rejected > 0) log::warn("{} bad rows were skipped", rows_rejected);
  Measured measured = measurement.finish();
  report.metrics = std::move(measured.metrics);
  report.segments = std::move(measured.segments);
  return report;
}

/// Null unless the model retrieves items and some ranking is wanted.
std::unique_ptr<ItemRanker> make_ranker(Context& context, const Scorer& scorer,
                                        const RankingOptions& options) {
  const Model& model = scorer.model();
  if (model.schema.label().task != Task::kRetrieval) return nullptr;
  if (!options.has_all_items && options.negatives == 0) return nullptr;
  std::vector<std::string> tables{model.catalogue->table, model.catalogue->bias_table};
  std::erase(tables, "");
  return std::make_unique<ItemRanker>(context.team,
                                      ItemVectors::read(scorer.store(), model, tables), options);
}

/// A model that is trained on every position is built to be measured in one of two ways.
void check_protocol(const Model& model, const std::string& format) {
  if (!model.catalogue || !model.catalogue->trains_every_position || model.schema.features) return;
  const bool ranks_each = model.catalogue->ranks_every_position;
  if (format != (ranks_each ? kLeaveOneOutFormat : "item-seq")) return;
  fail("the format {} is measured at {}, and this model was trained to be measured at {}", format,
       ranks_each ? "a line's last item" : "every step", ranks_each ? "every step" : "the last");
}

double loss_of(Task task, std::span<const double> scores, double label) {
  if (task == Task::kMatching || has_only_loss(task)) return 0;
  if (task == Task::kRegression) return (scores[0] - label) * (scores[0] - label);
  if (task == Task::kMulticlass) return log_loss_of(scores[static_cast<size_t>(label)], 1);
  return log_loss_of(scores[0], label);
}

/// Among several, a regression's is that of the standardised label.
double task_loss_of(const Label& task, std::span<const double> score, float label) {
  if (label == kUnknownLabel) return 0;
  const double unit = task.deviation > 0 ? task.deviation : 1;
  return loss_of(task.task, score, label) / (unit * unit);
}

}  // namespace

double append_losses(const Label& label, std::span<const double> scores,
                     std::span<const float> truths, std::vector<float>& losses) {
  double sum = 0;
  for (size_t task = 0; task < truths.size(); ++task) {
    const double loss = label.tasks.empty()
                            ? loss_of(label.task, scores, truths[0])
                            : task_loss_of(label.tasks[task], scores.subspan(task), truths[task]);
    losses.push_back(static_cast<float>(loss));
    sum += loss;
  }
  return sum;
}

ScoredRows scored_rows(const Schema& schema, const Batch& batch, const BatchResult& result) {
  ScoredRows rows{.scores = result.scores,
                  .labels = batch.labels(),
                  .losses = result.losses,
                  .loss_sum = result.loss_sum,
                  .negative_scores = result.negative_scores,
                  .is_own_loss = result.is_own_loss,
                  .tasks = schema.label().parts().size()};
  if (const std::optional<size_t> field = schema.find_field(kWeightField)) {
    rows.weights = std::span(batch.columns[*field].numbers).first(batch.rows);
  }
  return rows;
}

Report measure(Context& context, Scorer& scorer, LoaderOptions rows, const Breakdown& breakdown,
               const MeasureOptions& options) {
  check_protocol(scorer.model(), rows.reader.format);
  const Breakdown complete = with_defaults_of(scorer.model(), breakdown);
  Measurement measurement(rows.schema.label(), complete);
  const std::unique_ptr<ItemRanker> ranker = make_ranker(context, scorer, complete.ranking);
  rows.keep = measurement.columns();
  std::optional<LabelFile> labels;
  if (options.labelled_as != nullptr) {
    labels.emplace(context.file_system, *options.labelled_as, rows);
  }
  Feed feed(context.file_system, context.team, rows, scorer.table_groups());
  Progress progress({.label = options.label,
                     .print_interval = options.print_interval,
                     .metrics = &measurement.running(),
                     .log = options.log,
                     .epoch = options.epoch,
                     .has_only_matches = has_only_matches(scorer.model())});
  std::optional<ResultDump> dump;
  if (!options.log.dump_path.empty()) dump.emplace(context.file_system, options.log.dump_path);
  for (int64_t batch_id = 0; const IndexedBatch* indexed = feed.next(); ++batch_id) {
    progress.batch_read();
    const Batch& batch = indexed->batch;
    const BatchResult result = scorer.score(*indexed, rows.files);
    ScoredRows scored = scored_rows(rows.schema, batch, result);
    if (ranker) ranker->add(questions_of(scorer.model(), batch, result.queries));
    if (labels) labels->attach(batch, scored);
    measurement.add(scored, batch.kept);
    if (options.observe) options.observe(batch, scored);
    progress.batch_done({batch_id, batch.rows, scored.loss_sum, indexed->fraction_done, &scored});
    if (dump) dump->add(progress.figures(), scored);
    if (measurement.running().rows() >= options.most_rows) break;
  }
  Report report = conclude(measurement, feed.rows_rejected(), rows);
  if (ranker) ranker->report(report.metrics);
  if (labels) labels->finish();
  if (dump) dump->commit();
  if (options.logs_result) {
    const std::string headline(measurement.running().headline_name());
    progress.finish(value_in(report.metrics, headline), report.metrics);
  }
  return report;
}

Report evaluate(Context& context, const SavedModel& saved, const DataPass& data,
                std::vector<float>* last_scores, const Store* weights) {
  if (data.reader.format == kAnalogyFormat) return evaluate_analogies(context, saved, data);
  const Stopwatch stopwatch;
  const LoaderOptions rows = bind_slots(
      context, loader_options(context.file_system, saved.manifest(), data), &saved.manifest());
  Scorer scorer(context, saved, rows.schema, data.batch_size, /*with_loss=*/true, weights);
  const TrainingProgress& trained = saved.manifest().progress;
  log::info("scoring {} on {}", saved.folder(), data.path);
  MeasureOptions options{
      .label = fmt::format(
          "epoch: {}",
          std::max<int64_t>(trained.epochs_done - (trained.epoch_steps == 0 ? 1 : 0), 0)),
      .print_interval = data.print_interval,
      .log = data.log,
      .epoch = base_name(canonical_path(saved.folder())),
      .logs_result = true,
      .labelled_as = &data};
  if (last_scores != nullptr) {
    options.observe = [&](const Batch&, const ScoredRows& scored) {
      last_scores->assign(scored.scores.begin(), scored.scores.end());
    };
  }
  Report report = measure(context, scorer, rows, data.breakdown, options);
  log_profile(scorer.profile());
  if (report.metrics.empty()) {
    log::info("the rows have neither negatives nor labels, so nothing is measured. See {}",
              kLabelsFileKey);
  }
  report.model = saved.folder();
  report.seconds = stopwatch.seconds();
  return report;
}

Report evaluate_scores(Context& context, const SavedModel& saved, const DataPass& data,
                       const std::string& scores_path) {
  const Stopwatch stopwatch;
  LoaderOptions rows = bind_slots(
      context, loader_options(context.file_system, saved.manifest(), data), &saved.manifest());
  const Label& label = rows.schema.label();
  if (label.task == Task::kRetrieval) {
    fail("{} is measured by ranking items, for which a score per row is not enough",
         saved.manifest().model.name);
  }
  if (has_only_loss(label.task)) {
    fail("{} is measured by its loss, for which a score per row is not enough",
         saved.manifest().model.name);
  }
  Measurement measurement(label, with_defaults_of(saved.manifest().model, data.breakdown));
  rows.keep = measurement.columns();
  LabelFile labels(context.file_system, data, rows);
  Loader loader(context.file_system, context.team, rows);
  ScoreReader reader(context.file_system, scores_path, label);
  std::vector<float> scores;
  std::vector<float> losses;
  for (Batch batch = loader.make_batch(); loader.next(batch);) {
    scores.clear();
    losses.clear();
    double loss_sum = 0;
    const size_t tasks = label.parts().size();
    for (int64_t row = 0; row < batch.rows; ++row) {
      const std::span<const double> exact = reader.next();
      if (exact.empty()) {
        fail("{} has {} scores, and {} has more rows", scores_path,
             measurement.running().rows() + row, data.path);
      }
      scores.insert(scores.end(), exact.begin(), exact.end());
      loss_sum += append_losses(label, exact, batch.labels().subspan(row * tasks, tasks), losses);
    }
    ScoredRows scored = scored_rows(rows.schema, batch, {scores, losses, loss_sum});
    labels.attach(batch, scored);
    if (label.task == Task::kMatching && scored.queries.empty()) {
      fail("{} holds no labels to measure the scores by. Name a file of them with --labels",
           data.path);
    }
    measurement.add(scored, batch.kept);
  }
  labels.finish();
  if (!reader.next().empty()) {
    fail("{} has more scores than the {} rows of {}", scores_path, measurement.running().rows(),
         data.path);
  }
  Report report = conclude(measurement, loader.position().rows_rejected, rows);
  report.model = saved.folder();
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace scull
