#include "scull/engine/decoding/decode.h"

#include "scull/base/output_file.h"
#include "scull/base/stopwatch.h"
#include "scull/base/text.h"
#include "scull/data/loader.h"
#include "scull/engine/score_file.h"
#include "scull/engine/scorer.h"

namespace scull {
namespace {

/// A text that is cut would get the tags of its last words under its first.
void check_lengths(const Schema& schema, const Batch& batch, int64_t rows_before) {
  const Feature& text = schema.feature_set().features[0];
  const Column& lengths = batch.columns[schema.field_index(raw_field(text))];
  for (int64_t row = 0; row < batch.rows; ++row) {
    if (lengths.numbers[row] <= static_cast<float>(text.width)) continue;
    fail(
        "row {} has {} words, and the model tags at most {}. Split it, or train with a larger "
        "max_len",
        rows_before + row + 1, lengths.numbers[row], text.width);
  }
}

}  // namespace

Report decode(Context& context, const SavedModel& saved, const DataPass& data,
              const BeamOptions& beam, const PredictOptions& options) {
  constexpr int64_t kMostHypotheses = 512;
  const Stopwatch stopwatch;
  const Model& model = saved.manifest().model;
  const Task task = model.schema.label().task;
  if (!predicts_sequence(task)) {
    fail("{} predicts no sequence, so there is nothing to decode. Use scull predict", model.name);
  }
  if (context.dtype() != DType::kFloat32) fail("decode works in float32. See runner.precision");
  FeatureSet sources = model.schema.feature_set();
  const Feature target = std::move(sources.features.back());
  sources.features.pop_back();
  // As a label, its column may be there or not.
  sources.label.column = target.column;
  sources.label.task = Task::kMulticlass;
  LoaderOptions rows = rows_to_predict(context, saved.manifest(), data, options);
  rows.schema = with_raw_fields(schema_of(std::move(sources)));
  rows.batch_size = std::max<int64_t>(kMostHypotheses / beam.width, 1);

  const std::unique_ptr<Store> store = load_store(context, saved);
  const std::unique_ptr<Decoder> decoder =
      task == Task::kTags ? make_viterbi(context, model, *store, rows.batch_size)
                          : make_beam_search(context, model, *store, rows.batch_size, beam);
  Loader loader(context.file_system, context.team, rows);
  OutputFile out(context.file_system, options.out);
  const auto write_line = [&](std::span<const std::string> kept, const std::string& text) {
    out.write(leading_csv_cells(kept, options.verbatim));
    out.write((kept.empty() ? text : csv_cell(text, options.verbatim)) + "\n");
  };
  if (!options.keep.empty()) write_line(options.keep, "decoded");
  Report report{.model = saved.folder()};
  for (Batch batch = loader.make_batch(); loader.next(batch); report.rows += batch.rows) {
    if (task == Task::kTags) check_lengths(rows.schema, batch, report.rows);
    std::span<const std::string> kept = batch.kept;
    for (const Decoded& numbers : decoder->decode(batch)) {
      std::vector<std::string> words;
      for (const int64_t number : numbers) words.push_back(target.words.at(number - 1));
      write_line(kept.first(batch.kept_width), join(words, " "));
      kept = kept.subspan(batch.kept_width);
    }
  }
  if (report.rows == 0) fail("{}: there is no row to decode", data.path);
  out.commit();
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace scull
