#include "scull/base/stopwatch.h"
#include "scull/cli/commands.h"
#include "scull/cli/named_model.h"
#include "scull/cli/output.h"
#include "scull/engine/evaluate.h"
#include "scull/job/remote_config.h"
#include "scull/verify/device_table.h"
#include "scull/verify/score_table.h"

namespace scull::cli {
namespace {

void eval_device(const Arguments& arguments, Context& context, NamedModel& model,
                 const DataPass& data) {
  const Stopwatch stopwatch;
  std::optional<Scorer> scorer;
  const auto baseline = [&](const LoaderOptions& rows) -> verify::Baseline {
    if (model.is_onnx()) {
      verify::OnnxFile& file = model.onnx(context.runtime);
      return {verify::rows_for_export(file.contract(), rows), {}, file.source()};
    }
    scorer.emplace(context, model.saved(), rows.schema, rows.batch_size, /*with_loss=*/false);
    const auto score = [&scorer, files = rows.files](const IndexedBatch& indexed) {
      return scorer->score(indexed, files).scores;
    };
    const bool is_usual = context.runtime.precision == Precision::kFloat32;
    const verify::ScoreSource source{is_usual ? "Scull float32" : "Scull", score};
    return {rows, scorer->table_groups(), source};
  };
  const verify::Comparison comparison =
      verify::measure_device(context, model.manifest(), data, arguments.scores, baseline);
  Report report = comparison.report(comparison.outcomes.size() - 1);
  report.model = model.path();
  report.seconds = stopwatch.seconds();
  if (!arguments.json) {
    return print_text(to_text("read the labels of", report) + "\n" +
                      verify::table_text(comparison.task, comparison.outcomes));
  }
  Json result = to_json(report);
  result["table"] = verify::table_json(comparison.outcomes);
  print_json(result);
}

Report eval_model(const Arguments& arguments, Context& context, NamedModel& model,
                  const DataPass& data) {
  if (!arguments.scores.empty()) {
    return evaluate_scores(context, SavedModel(model.path(), model.manifest(), nullptr), data,
                           arguments.scores);
  }
  return model.is_onnx() ? model.onnx(context.runtime).evaluate(context, data)
                         : evaluate(context, model.saved(), data);
}

}  // namespace

void eval(const Arguments& arguments) {
  if (arguments.scores == kStandardStream && arguments.data == kStandardStream) {
    fail("the data and the scores cannot both come from standard input");
  }
  if (arguments.labels == kStandardStream &&
      (arguments.data == kStandardStream || arguments.scores == kStandardStream)) {
    fail("the labels cannot come from standard input together with the data or the scores");
  }
  use_remote_overrides(arguments.overrides, arguments.model);
  FileSystem& file_system = any_file_system();
  NamedModel model(file_system, arguments);
  ScoringOptions options = options_for(arguments, model.manifest(), arguments.data);
  if (!arguments.labels.empty()) options.data.labels_path = arguments.labels;
  if (!arguments.group.empty()) options.data.breakdown.group = arguments.group;
  if (!arguments.segments.empty()) options.data.breakdown.segments = arguments.segments;
  Context context(file_system, options.runtime);
  if (!arguments.scores.empty() && file_system.is_folder(arguments.scores)) {
    return eval_device(arguments, context, model, options.data);
  }
  const Report report = eval_model(arguments, context, model, options.data);
  if (arguments.json) return print_json(to_json(report));
  print_text(to_text(arguments.scores.empty() ? "scored" : "read the labels of", report));
}

}  // namespace scull::cli
