#include "scull/engine/scorer.h"

#include <algorithm>
#include <cmath>

#include "scull/base/log.h"

namespace scull {
namespace {

std::unique_ptr<Store> load_store(Context& context, const SavedModel& saved) {
  std::unique_ptr<Store> store =
      make_local_store(saved.manifest().model.graph, context.dtype(), std::nullopt, context.team);
  saved.load_weights(*store);
  return store;
}

std::vector<std::string> outputs(bool with_loss) {
  if (with_loss) return {"score", "loss"};
  return {"score"};
}

}  // namespace

Scorer::Scorer(Context& context, const SavedModel& saved, int64_t batch_size, bool with_loss)
    : context_(context),
      saved_(saved),
      store_(load_store(context, saved)),
      plan_(context, saved.manifest().model, *store_,
            lower_model(saved.manifest().model, outputs(with_loss)), batch_size,
            {.precision = context.runtime.precision, .constant_parameters = true}) {}

BatchResult Scorer::score(const IndexedBatch& indexed, const std::vector<DataFile>& files) {
  const BatchResult result = plan_.run(indexed);
  if (result.is_finite()) return result;
  const auto row =
      std::ranges::find_if(result.scores, [](float score) { return std::isnan(score); });
  const std::string which =
      row == result.scores.end() ? "one" : fmt::format("row {}", row - result.scores.begin() + 1);
  fail("{} of the {} rows up to {} overflows the model {}. Look for huge numbers there", which,
       result.scores.size(), describe(indexed.position, files), saved_.folder());
}

void Scorer::check_probe() const {
  // Loose enough for another processor's rounding, and far below what a wrong weight does.
  constexpr float kTolerance = 1e-3F;
  const Manifest& manifest = saved_.manifest();
  const std::vector<float> scores = score_probe(context_, manifest.model, *store_, manifest.probe);
  for (size_t row = 0; row < scores.size(); ++row) {
    if (std::abs(scores[row] - manifest.probe_scores[row]) <= kTolerance) continue;
    fail("{}: probe row {} scores {}, and scored {} when the model was saved", saved_.folder(),
         row + 1, scores[row], manifest.probe_scores[row]);
  }
}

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
  if (reader.format == "criteo-raw" && trained.format != reader.format && !data.reader.hash) {
    log::warn(
        "the model was trained on ready-made ids, and these tokens are hashed with {}. If its ids "
        "were made otherwise, set data.hash",
        reader.hash);
  } else if (reader.format == "criteo-raw" && trained.format == reader.format &&
             (reader.hash != trained.hash || reader.hash_buckets != trained.hash_buckets)) {
    fail(
        "the model was trained on tokens hashed by {} into {} ids, and cannot score tokens hashed "
        "by "
        "{} into {}. See data.hash and data.hash_buckets",
        trained.hash, trained.hash_buckets, reader.hash, reader.hash_buckets);
  }
  return {.files = find_data_files(file_system, data.path),
          .schema = manifest.model.schema,
          .reader = reader,
          .batch_size = data.batch_size,
          .max_bad_rows = data.max_bad_rows};
}

std::string describe(const DataPosition& position, const std::vector<DataFile>& files) {
  if (files.empty()) return "the end";
  return fmt::format("{}:{}", files[position.file].path, position.line);
}

}  // namespace scull
