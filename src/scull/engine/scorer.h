#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/checkpoint/saved_model.h"
#include "scull/engine/model_plan.h"

namespace scull {

/// A model in memory: the one path from encoded rows to scores.
class Scorer {
 public:
  /// Loads the weights, without optimiser state. `saved` must outlive it. With `with_loss`, batches
  /// need labels.
  Scorer(Context& context, const SavedModel& saved, int64_t batch_size, bool with_loss);
  /// The same for rows of `schema`, whose lists may be wider than the saved model's. With
  /// `weights` from `load_store`, which must outlive it, none are loaded.
  Scorer(Context& context, const SavedModel& saved, const Schema& schema, int64_t batch_size,
         bool with_loss, const Store* weights = nullptr);
  /// Scores, with the loss, by a store that must not change while the scorer lives.
  Scorer(Context& context, const Model& model, const Store& store, int64_t batch_size);

  const Model& model() const { return model_; }
  const Store& store() const { return store_; }
  const std::vector<TableGroup>& table_groups() const { return store_.table_groups(); }

  /// Throws an `InputError` if a score or loss is not finite. `files` only serve its message.
  BatchResult score(const IndexedBatch& indexed, const std::vector<DataFile>& files = {});

  std::vector<OperatorTime> profile() { return plan_.plan().profile(); }

 private:
  std::string name_;
  std::optional<Model> widened_;
  const Model& model_;
  std::unique_ptr<Store> loaded_;
  const Store& store_;
  ModelPlan plan_;
};

/// The weights, without optimiser state.
std::unique_ptr<LocalStore> load_store(Context& context, const SavedModel& saved);

/// Throws an `InputError` unless, with these weights, the model's probe rows get their saved
/// scores.
void check_probe(Context& context, const SavedModel& saved, const Store& store);

bool are_finite(std::span<const float> scores);

/// Scores a few rows with a plan of their own, never in bfloat16.
std::vector<float> score_probe(Context& context, const Model& model, const Store& store,
                               const Batch& rows);

/// How to read `data` for a saved model: as it was read in training, unless the pass says
/// otherwise.
LoaderOptions loader_options(FileSystem& file_system, const Manifest& manifest,
                             const DataPass& data);

}  // namespace scull
