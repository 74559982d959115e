#include "scull/engine/evaluate.h"

#include <algorithm>
#include <cmath>

#include "scull/base/log.h"
#include "scull/engine/progress.h"
#include "scull/engine/score_file.h"
#include "scull/engine/scorer.h"

namespace scull {
namespace {

Report conclude(BinaryMetrics& metrics, int64_t rows_rejected, const SavedModel& saved,
                const DataPass& data, const Stopwatch& stopwatch) {
  if (metrics.rows() == 0) fail("{}: there is no row to score", data.path);
  if (rows_rejected > 0) log::warn("{} bad rows were skipped", rows_rejected);
  MetricValues values = metrics.values();
  return {metrics.rows(), rows_rejected, stopwatch.seconds(), saved.folder(), std::move(values)};
}

}  // namespace

Report evaluate(Context& context, const SavedModel& saved, const DataPass& data,
                std::vector<float>* last_scores) {
  const Stopwatch stopwatch;
  const LoaderOptions options = loader_options(context.file_system, saved.manifest(), data);
  Scorer scorer(context, saved, data.batch_size, /*with_loss=*/true);
  Feed feed(context.file_system, context.team, options, scorer.table_groups());
  BinaryMetrics metrics(BinaryMetrics::Auc::kExact);
  const TrainingProgress& trained = saved.manifest().progress;
  log::info("scoring {} on {}", saved.folder(), data.path);
  Progress progress(
      {.label = fmt::format("epoch: {}", trained.epochs_done - (trained.epoch_steps == 0 ? 1 : 0)),
       .print_interval = data.print_interval,
       .metrics = &metrics});
  for (int64_t batch_id = 0; const IndexedBatch* indexed = feed.next(); ++batch_id) {
    progress.batch_read();
    const BatchResult result = scorer.score(*indexed, options.files);
    metrics.add(result.scores, indexed->batch.labels(), result.loss_sum);
    if (last_scores != nullptr) last_scores->assign(result.scores.begin(), result.scores.end());
    progress.batch_done({batch_id, indexed->batch.rows, result.loss_sum, indexed->fraction_done});
  }
  Report report = conclude(metrics, feed.rows_rejected(), saved, data, stopwatch);
  progress.finish(report.metrics);
  return report;
}

Report evaluate_scores(Context& context, const SavedModel& saved, const DataPass& data,
                       const std::string& scores_path) {
  // A score of exactly 0 or 1 would make the log loss infinite.
  constexpr double kLeastLikelihood = 1e-15;
  const Stopwatch stopwatch;
  Loader loader(context.file_system, context.team,
                loader_options(context.file_system, saved.manifest(), data));
  ScoreReader reader(context.file_system, scores_path);
  BinaryMetrics metrics(BinaryMetrics::Auc::kExact);
  for (Batch batch = loader.make_batch(); loader.next(batch);) {
    for (const float label : batch.labels()) {
      const std::optional<double> exact = reader.next();
      if (!exact)
        fail("{} has {} scores, and {} has more rows", scores_path, metrics.rows(), data.path);
      const auto score = static_cast<float>(*exact);
      const double likelihood = std::max(label != 0 ? *exact : 1 - *exact, kLeastLikelihood);
      metrics.add({&score, 1}, {&label, 1}, -std::log(likelihood));
    }
  }
  if (reader.next())
    fail("{} has more scores than the {} rows of {}", scores_path, metrics.rows(), data.path);
  return conclude(metrics, loader.position().rows_rejected, saved, data, stopwatch);
}

}  // namespace scull
