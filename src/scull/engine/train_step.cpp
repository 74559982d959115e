#include "scull/engine/train_step.h"

#include "scull/base/random.h"
#include "scull/base/text.h"
#include "scull/graph/passes/fold_numbers.h"
#include "scull/graph/passes/gradient.h"
#include "scull/graph/passes/training_form.h"

namespace scull {
namespace {

bool has_random_draws(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph.node(id).is("dropout") || graph.node(id).is("drawn_rows")) return true;
  }
  return false;
}

}  // namespace

Graph training_graph(const Model& model, int64_t batch_size) {
  std::vector<std::string> names;
  for (const Weight& weight : model.graph.weights()) {
    if (has_gradient(weight)) names.push_back(weight.name);
  }
  std::vector<std::string> outputs{"score", "loss", "objective"};
  // Folding costs a few passes over the weight in each step, and could lead round a gradient's
  // stop.
  constexpr int64_t kRowsThatRepayFolding = 128;
  constexpr double kSavingThatRepaysFolding = 0.125;
  bool folds = batch_size >= kRowsThatRepayFolding;
  for (const auto& output : model.graph.outputs()) {
    if (!output.first.starts_with(kGradientStop)) continue;
    outputs.push_back(output.first);
    folds = false;
  }
  const Graph forward = training_form(lower_model(model, outputs));
  Graph graph = with_gradients(folds ? fold_numbers(forward, kSavingThatRepaysFolding) : forward,
                               "objective", names);
  for (const Weight& weight : model.graph.weights()) {
    if (!weight.is_frozen && !graph.outputs().contains(update_name(weight))) {
      fail("the weight {} has no effect on the loss, so it cannot be trained", quote(weight.name));
    }
  }
  return graph;
}

GradientStep::GradientStep(Context& context, const Model& model, const WeightSource& store,
                           int64_t batch_size, uint64_t seed, Backend* backend)
    : store_(store),
      sums_loss_(model.sums_loss),
      plan_(context, model, store, training_graph(model, batch_size), batch_size,
            {.precision = context.runtime.precision, .profile = context.runtime.profile},
            Store::Purpose::kTraining, backend),
      loss_scale_(size_of(store.dtype())),
      seed_(seed),
      dropout_keys_(has_random_draws(model.graph) ? batch_size : 0),
      counts_(store.table_groups().size()) {
  plan_.plan().bind(kDropoutKeys, dropout_keys_.data());
  plan_.plan().bind(kLossScale, loss_scale_.data());
  for (const Weight& weight : store.dense_weights()) gradient_names_.push_back(update_name(weight));
  gradients_.dense.resize(gradient_names_.size());
  for (const TableGroup& group : store.table_groups()) {
    for (const Weight& table : group.tables) gradient_names_.push_back(gradient_name(table.name));
    gradients_.groups.emplace_back().tables.resize(group.tables.size());
  }
}

void GradientStep::count_clicks(const IndexedBatch& indexed, size_t group) {
  std::vector<float>& counts = counts_[group];
  counts.reserve(2 * indexed.ids[group].most_ids);
  counts.assign(2 * plan_.pulled_ids(group).size(), 0);
  const Column& labels = indexed.batch.columns[kLabelField];
  for (const std::vector<int32_t>& positions : indexed.groups[group].indices) {
    const size_t per_row = positions.size() / indexed.batch.rows;
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] < 0) continue;
      counts[2 * positions[i]] += 1;
      counts[2 * positions[i] + 1] += labels.numbers[i / per_row * labels.width] > 0 ? 1 : 0;
    }
  }
  gradients_.groups[group].counts = counts.data();
}

void GradientStep::prepare_draws(int64_t step) {
  plan_.draw_with(Random(seed_).fork(step).fork(worker_));
}

std::vector<std::vector<uint64_t>> GradientStep::ids_with_draws(const IndexedBatch& indexed,
                                                                int64_t step) {
  prepare_draws(step);
  return plan_.ids_with_draws(indexed);
}

BatchResult GradientStep::compute(const IndexedBatch& indexed, int64_t step, int64_t first_row) {
  const double scale = gradient_factor_ / static_cast<double>(sums_loss_ ? 1 : indexed.batch.rows);
  convert_reals(&scale, DType::kFloat64, loss_scale_.data(), store_.dtype(), 1);
  gradients_.to_sum = 1 / scale;
  Random random = Random(seed_).fork(step);
  for (int64_t row = 0; row < first_row && !dropout_keys_.empty(); ++row) random.next();
  for (int32_t& key : dropout_keys_) key = static_cast<int32_t>(random.next());
  prepare_draws(step);
  const BatchResult result = plan_.run(indexed);

  auto name = gradient_names_.begin();
  for (const void*& gradient : gradients_.dense) gradient = plan_.plan().output(*name++);
  for (size_t group = 0; group < gradients_.groups.size(); ++group) {
    gradients_.groups[group].ids = plan_.pulled_ids(group);
    if (store_.has_accessor(group)) count_clicks(indexed, group);
    for (const void*& gradient : gradients_.groups[group].tables)
      gradient = plan_.plan().output(*name++);
  }
  return result;
}

TrainStep::TrainStep(Context& context, const Model& model, LocalStore& store, int64_t batch_size,
                     uint64_t seed)
    : GradientStep(context, model, store, batch_size, seed), trained_(store) {
  store.set_seed(seed);
}

std::optional<BatchResult> TrainStep::run(const IndexedBatch& indexed, int64_t step) {
  trained_.admit(indexed.ids, step);
  const BatchResult result = compute(indexed, step);
  if (!result.is_finite() || !trained_.push(gradients(), step)) return std::nullopt;
  return result;
}

}  // namespace scull
