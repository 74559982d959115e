#include "scull/engine/predict.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <iterator>

#include "scull/base/log.h"
#include "scull/base/output_file.h"
#include "scull/base/text.h"
#include "scull/engine/progress.h"
#include "scull/engine/score_file.h"
#include "scull/engine/scorer.h"
#include "scull/engine/slot_binding.h"

namespace scull {
namespace {

std::string score_header(const Label& label, const PredictOptions& options) {
  std::vector<std::string> names = label.score_names();
  if (names.empty()) return csv_cell(options.score_name, options.verbatim);
  for (std::string& name : names) {
    name = csv_cell(fmt::format("{}_{}", options.score_name, name), options.verbatim);
  }
  return join(names, ",");
}

LoaderOptions every_row(Context& context, const Manifest& manifest, const DataPass& data) {
  if (data.max_bad_rows > 0) log::warn("runner.max_bad_rows has no effect: every row gets a score");
  LoaderOptions loading = loader_options(context.file_system, manifest, data);
  loading.needs_label = false;
  loading.max_bad_rows = 0;
  return loading;
}

}  // namespace

void check_output_destroys_nothing(FileSystem& file_system, const std::string& out,
                                   const std::vector<DataFile>& files) {
  if (out == kStandardStream) return;
  const std::string target = canonical_path(out);
  if (is_saved_model_file(base_name(target)) &&
      file_system.info(join_path(parent_path(target), kManifestFile))) {
    fail("--out {} is part of a saved model. Choose another name", out);
  }
  for (const DataFile& file : files) {
    if (canonical_path(file.path) == target)
      fail("--out {} is a file that this command reads. Choose another name", out);
  }
}

LoaderOptions rows_to_predict(Context& context, const Manifest& manifest, const DataPass& data,
                              const PredictOptions& options) {
  LoaderOptions loading = every_row(context, manifest, data);
  loading.keep = options.keep;
  check_output_destroys_nothing(context.file_system, options.out, loading.files);
  return bind_slots(context, std::move(loading), &manifest);
}

Report write_predictions(Context& context, const LoaderOptions& loading, const DataPass& data,
                         const PredictOptions& options, std::vector<TableGroup> table_groups,
                         const ScoreFunction& score) {
  Feed feed(context.file_system, context.team, loading, std::move(table_groups));
  OutputFile out(context.file_system, options.out);
  out.write(leading_csv_cells(options.keep, options.verbatim));
  const Schema& schema = loading.schema;
  out.write(score_header(schema.label(), options) + "\n");
  // A bar would be drawn across scores that go to the same terminal.
  std::optional<Progress> progress;
  if (options.out != kStandardStream)
    progress.emplace(Progress::Options{"predict", data.print_interval});
  Report report;
  std::vector<bool> ever_filled(options.keep.size());
  std::string lines;
  for (int64_t batch_id = 0; const IndexedBatch* indexed = feed.next(); ++batch_id) {
    if (progress) progress->batch_read();
    auto cell = indexed->batch.kept.begin();
    lines.clear();
    const std::span<const float> scores = score(*indexed);
    for (int64_t row = 0; row < indexed->batch.rows; ++row) {
      for (size_t column = 0; column < options.keep.size(); ++column, ++cell) {
        if (!cell->empty()) ever_filled[column] = true;
        lines += csv_cell(*cell, options.verbatim) + ",";
      }
      fmt::format_to(
          std::back_inserter(lines), "{}\n",
          fmt::join(scores.subspan(row * schema.score_width(), schema.score_width()), ","));
    }
    out.write(lines);
    report.rows += indexed->batch.rows;
    if (progress) progress->batch_done({batch_id, indexed->batch.rows, 0, indexed->fraction_done});
  }
  if (report.rows == 0) fail("{}: there is no row to score", data.path);
  out.commit();
  for (size_t column = 0; column < options.keep.size(); ++column) {
    if (!ever_filled[column])
      log::warn("--keep {}: no row has a value for it", quote(options.keep[column]));
  }
  return report;
}

Report predict(Context& context, const SavedModel& saved, const DataPass& data,
               const PredictOptions& options) {
  const Stopwatch stopwatch;
  const LoaderOptions loading = rows_to_predict(context, saved.manifest(), data, options);
  Scorer scorer(context, saved, loading.schema, data.batch_size, /*with_loss=*/false);
  Report report = write_predictions(
      context, loading, data, options, scorer.table_groups(),
      [&](const IndexedBatch& indexed) { return scorer.score(indexed, loading.files).scores; });
  report.model = saved.folder();
  report.seconds = stopwatch.seconds();
  return report;
}

std::vector<float> predict_scores(Context& context, const SavedModel& saved, const DataPass& data,
                                  const Store* weights) {
  const LoaderOptions loading =
      bind_slots(context, every_row(context, saved.manifest(), data), &saved.manifest());
  Scorer scorer(context, saved, loading.schema, data.batch_size, /*with_loss=*/false, weights);
  Feed feed(context.file_system, context.team, loading, scorer.table_groups());
  std::vector<float> all;
  while (const IndexedBatch* indexed = feed.next()) {
    const std::span<const float> scores = scorer.score(*indexed, loading.files).scores;
    all.insert(all.end(), scores.begin(), scores.end());
  }
  return all;
}

}  // namespace scull
