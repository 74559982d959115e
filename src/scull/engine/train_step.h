#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/engine/model_plan.h"

namespace scull {

/// The lowered training form, with a gradient for every weight and a next value for every state,
/// unless they are frozen.
Graph training_graph(const Model& model, int64_t batch_size);

/// Pull, forward and backward. Once warm it allocates nothing.
class GradientStep {
 public:
  /// `seed` decides what dropout drops. `backend` replaces the context's.
  GradientStep(Context& context, const Model& model, const WeightSource& store, int64_t batch_size,
               uint64_t seed = 0, Backend* backend = nullptr);

  /// For step number `step`, counted from 1. `first_row` is the batch's place among the rows that
  /// all workers have in that step.
  BatchResult compute(const IndexedBatch& indexed, int64_t step, int64_t first_row = 0);
  /// As `ModelPlan::ids_with_draws`, for whoever must fetch rows before `compute`.
  std::vector<std::vector<uint64_t>> ids_with_draws(const IndexedBatch& indexed, int64_t step);
  /// Those of the last batch, and valid while that is.
  const Gradients& gradients() const { return gradients_; }

  /// Workers that take a step together each draw negatives of their own.
  void set_worker(int worker) { worker_ = worker; }
  /// Later steps multiply their gradients by this.
  void set_gradient_factor(double factor) { gradient_factor_ = factor; }

  void set_item_counts(std::optional<ItemCounts> counts) {
    plan_.set_item_counts(std::move(counts));
  }

  std::vector<OperatorTime> profile() { return plan_.plan().profile(); }

 private:
  void prepare_draws(int64_t step);
  void count_clicks(const IndexedBatch& indexed, size_t group);

  const WeightSource& store_;
  bool sums_loss_;
  double gradient_factor_ = 1;
  ModelPlan plan_;
  Buffer loss_scale_;
  uint64_t seed_;
  int worker_ = 0;
  std::vector<int32_t> dropout_keys_;        // Empty without dropout.
  std::vector<std::string> gradient_names_;  // Dense weights, then each group's tables.
  Gradients gradients_;
  std::vector<std::vector<float>> counts_;  // By group.
};

/// One step of training: admit, the gradients, push.
class TrainStep : public GradientStep {
 public:
  TrainStep(Context& context, const Model& model, LocalStore& store, int64_t batch_size,
            uint64_t seed = 0);

  /// Takes step number `step`, counted from 1. Returns the scores from before the update; or
  /// nothing, with the weights untouched, if the loss or a gradient is not finite.
  std::optional<BatchResult> run(const IndexedBatch& indexed, int64_t step);

 private:
  LocalStore& trained_;
};

}  // namespace scull
