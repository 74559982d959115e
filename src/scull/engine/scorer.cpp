#include "scull/engine/scorer.h"

#include <algorithm>
#include <cmath>

#include "scull/base/log.h"
#include "scull/models/list_widths.h"

namespace scull {
namespace {

std::optional<Model> widened_for(const Schema& schema, const Model& model) {
  const std::vector<int64_t> widths = list_widths(schema);
  if (widths == list_widths(model.schema)) return std::nullopt;
  return with_list_widths(model, widths);
}

ModelPlan scoring_plan(Context& context, const Model& model, const Store& store, int64_t batch_size,
                       bool with_loss) {
  std::vector<std::string> outputs{"score"};
  if (with_loss && !model.graph.outputs().contains("loss")) {
    fail(
        "the model was cut for inference at another output than score, so it cannot be measured. "
        "Use the checkpoint of the same epoch");
  }
  if (with_loss) outputs.emplace_back("loss");
  return ModelPlan(context, model, store, lower_model(model, outputs), batch_size,
                   {.precision = context.runtime.precision,
                    .constant_parameters = true,
                    .profile = context.runtime.profile});
}

bool is_finite(float score) { return std::isfinite(score); }

}  // namespace

Scorer::Scorer(Context& context, const SavedModel& saved, int64_t batch_size, bool with_loss)
    : Scorer(context, saved, saved.manifest().model.schema, batch_size, with_loss) {}

Scorer::Scorer(Context& context, const SavedModel& saved, const Schema& schema, int64_t batch_size,
               bool with_loss, const Store* weights)
    : name_(saved.folder()),
      widened_(widened_for(schema, saved.manifest().model)),
      model_(widened_ ? *widened_ : saved.manifest().model),
      loaded_(weights != nullptr ? nullptr : load_store(context, saved)),
      store_(weights != nullptr ? *weights : *loaded_),
      plan_(scoring_plan(context, model_, store_, batch_size, with_loss)) {}

Scorer::Scorer(Context& context, const Model& model, const Store& store, int64_t batch_size)
    : name_("in training"),
      model_(model),
      store_(store),
      plan_(scoring_plan(context, model, store, batch_size, /*with_loss=*/true)) {}

BatchResult Scorer::score(const IndexedBatch& indexed, const std::vector<DataFile>& files) {
  const BatchResult result = plan_.run(indexed);
  if (std::isfinite(result.loss_sum) && are_finite(result.scores)) return result;
  const int64_t rows = indexed.batch.rows;
  const int64_t row = (std::ranges::find_if_not(result.scores, is_finite) - result.scores.begin()) /
                      (std::ssize(result.scores) / rows);
  fail("{} of the {} rows up to {} overflows the model {}. Look for huge numbers there",
       row == rows ? "one" : fmt::format("row {}", row + 1), rows,
       files.empty() ? "the end" : place_in(files[indexed.position.file], indexed.position), name_);
}

void check_probe(Context& context, const SavedModel& saved, const Store& store) {
  // Loose enough for another processor's rounding, and far below what a wrong weight does.
  constexpr double kTolerance = 1e-3;
  const Manifest& manifest = saved.manifest();
  const Schema& schema = manifest.model.schema;
  const std::vector<float> scores = score_probe(context, manifest.model, store, manifest.probe);
  for (size_t index = 0; index < scores.size(); ++index) {
    const double expected = manifest.probe_scores[index];
    // A regression's scores are in the label's units, and may cancel to nearly 0.
    const std::span<const Label> parts = schema.label().parts();
    const double scale = std::max(parts[index % parts.size()].deviation, std::abs(expected));
    if (std::abs(scores[index] - expected) <= kTolerance * scale) continue;
    fail("{}: probe row {} scores {}, and scored {} when the model was saved", saved.folder(),
         index / schema.score_width() + 1, scores[index], manifest.probe_scores[index]);
  }
}

std::unique_ptr<LocalStore> load_store(Context& context, const SavedModel& saved) {
  std::unique_ptr<LocalStore> store =
      make_local_store(saved.manifest().model.graph, context.dtype(), std::nullopt, context.team);
  saved.load_weights(*store);
  return store;
}

bool are_finite(std::span<const float> scores) { return std::ranges::all_of(scores, is_finite); }

std::vector<float> score_probe(Context& context, const Model& model, const Store& store,
                               const Batch& rows) {
  if (rows.rows == 0) return {};
  const bool is_double = store.dtype() == DType::kFloat64;
  ModelPlan plan(context, model, store, lower_model(model, {"score"}), rows.rows,
                 {.precision = is_double ? Precision::kFloat64 : Precision::kFloat32});
  IndexedBatch indexed{.batch = rows};
  indexed.index(model.schema, store.table_groups());
  const std::span<const float> scores = plan.run(indexed).scores;
  return {scores.begin(), scores.end()};
}

LoaderOptions loader_options(FileSystem& file_system, const Manifest& manifest,
                             const DataPass& data) {
  const ReaderSpec& trained = manifest.reader;
  const ReaderSpec reader = data.reader.applied_to(trained);
  if (reader.format == kCriteoRawFormat && trained.format != reader.format && !data.reader.hash) {
    log::warn(
        "the model was trained on ready-made ids, and these tokens are hashed with {}. If its ids "
        "were made otherwise, set data.hash",
        reader.hash);
  } else if (reader.format == kCriteoRawFormat && trained.format == reader.format &&
             (reader.hash != trained.hash || reader.hash_buckets != trained.hash_buckets)) {
    fail(
        "the model was trained on tokens hashed by {} into {} ids, and cannot score tokens hashed "
        "by {} into {}. See data.hash and data.hash_buckets",
        trained.hash, trained.hash_buckets, reader.hash, reader.hash_buckets);
  }
  DataPass in_format = data;
  in_format.reader.format = reader.format;
  return {.files = in_format.files(file_system),
          .schema = manifest.model.schema,
          .reader = reader,
          .batch_size = data.batch_size,
          .max_bad_rows = data.max_bad_rows};
}

}  // namespace scull
