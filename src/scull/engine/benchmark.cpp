#include "scull/engine/benchmark.h"

#include <algorithm>

#include "scull/backend/cpu/pack_tokens.h"
#include "scull/base/random.h"
#include "scull/base/stopwatch.h"
#include "scull/engine/batch_queue.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/fit.h"
#include "scull/engine/slot_binding.h"
#include "scull/engine/training_rows.h"
#include "scull/graph/ops/image.h"
#include "scull/graph/passes/rewrite.h"

namespace scull {
namespace {

constexpr double kWarmUpShare = 0.2;
/// One is run, one is recorded, and one is replayed.
constexpr int64_t kGpuWarmUpSteps = 3;

/// For one image, with the window's padding. Zero for any other operator.
double convolution_operations(const Graph& graph, const Node& node) {
  if (!node.is("convolve_image") && !node.is("convolved_image_gradient") &&
      !node.is("image_filters_gradient")) {
    return 0;
  }
  const Shape& filters = graph.node(node.inputs[1]).type.shape;
  const ops::ImageWindows sizes(graph.node(node.inputs[0]).type.shape, filters, node.attributes);
  return 2.0 *
         static_cast<double>(sizes.result_height() * sizes.result_width() * product(filters).size);
}

double product_operations_per_row(const Model& model, int64_t batch_size) {
  // Convolutions over time and layers on tokens skip padding, so they would count far too much.
  const Graph graph = expand_fused(training_graph(model, batch_size), [](const Op& op) {
    return op.name.starts_with("convolution_peaks") || op.name.starts_with("cubic") ||
           cpu::is_token_operator(op);
  });
  double operations = 0;
  std::vector<Dim> token_lines;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (cpu::is_token_operator(*node.op) && node.type.shape[0] != batch_dim()) {
      token_lines.push_back(node.type.shape[0]);
    }
    if (node.is("cubic")) {
      // Each monomial is multiplied twice for the slopes, and once for its own gradient.
      operations += 6.0 * static_cast<double>(node.type.shape[0].size *
                                              graph.node(node.inputs[1]).type.shape[0].size);
    }
    operations += convolution_operations(graph, node);
    if (!node.is("matmul")) continue;
    const Shape& operand = graph.node(node.inputs[0]).type.shape;
    if (std::ranges::count(token_lines, operand[0]) > 0) continue;
    const Dim left = product(operand);
    if (left.symbol == kBatch)
      operations += 2.0 * static_cast<double>(left.size * node.type.shape[1].size);
  }
  return operations;
}

/// Calls `use(batches)` for each batch, pass after pass, and returns the rows per second once warm.
template <typename Use>
double rows_per_second(Context& context, const TrainJob& job, const Model& model,
                       const Learner& learner, double seconds, const Use& use) {
  Stopwatch stopwatch;
  bool is_warm = false;
  int64_t rows = 0;
  int64_t cold_steps = context.cards ? kGpuWarmUpSteps : 1;
  for (int64_t epoch = 0;; ++epoch) {
    LoaderOptions options = training_rows(context.file_system, job, model, epoch);
    options.batch_size *= learner.batches_per_step();
    Feed feed(context.file_system, context.team, std::move(options), learner.indexed_groups());
    BatchQueue batches(model.schema, [&](IndexedBatch& indexed) { return feed.take(indexed); });
    if (!batches.advance()) fail("{}: there is no row to train on", job.data.path);
    for (bool has_batch = true; has_batch; has_batch = batches.advance()) {
      use(batches);
      const double elapsed = stopwatch.seconds();
      if (is_warm) {
        rows += batches.current().batch.rows;
        if (elapsed >= seconds) return static_cast<double>(rows) / elapsed;
      } else if (--cold_steps <= 0 && elapsed >= kWarmUpShare * seconds) {
        is_warm = true;
        stopwatch.restart();
      }
    }
  }
}

/// Whole passes, so that opening the files counts.
double parser_bytes_per_second(Context& context, const TrainJob& job, const Model& model,
                               double seconds) {
  LoaderOptions options = training_rows(context.file_system, job, model, 0);
  options.hold_out = {};
  options.sampling = {};
  options.cache = {};
  const Stopwatch stopwatch;
  int64_t bytes = 0;
  do {
    Loader loader(context.file_system, context.team, options);
    for (Batch batch = loader.make_batch(); loader.next(batch);) {
    }
    for (const DataFile& file : options.files) bytes += file.info.size;
  } while (stopwatch.seconds() < seconds);
  return static_cast<double>(bytes) / stopwatch.seconds();
}

}  // namespace

TrainingSpeed measure_training(Context& context, const TrainJob& unbound, double seconds) {
  const TrainJob job = bind_slots(context, unbound);
  const Model model = fit_model(context, job);
  const std::unique_ptr<Learner> learner = make_learner(context, model.graph, job.optimizer);
  learner->store().initialize(job.seed);
  learner->compile(model, job.data.batch_size * learner->batches_per_step(), job.seed);
  learner->gradient_step().set_item_counts(count_items(context, job, model));
  RunningMetrics metrics(model.schema.label());
  int64_t steps = 0;
  const auto train_on = [&](const BatchQueue& batches) {
    const IndexedBatch& indexed = batches.current();
    const std::optional<BatchResult> result = learner->run(indexed, ++steps, batches.overlap());
    if (!result) fail<Error>("the loss or a gradient is not finite in step {}", steps);
    metrics.add(scored_rows(model.schema, indexed.batch, *result));
  };
  return {rows_per_second(context, job, model, *learner, seconds, train_on),
          rows_per_second(context, job, model, *learner, seconds / 5, [](const BatchQueue&) {}),
          product_operations_per_row(model, job.data.batch_size),
          parser_bytes_per_second(context, job, model, seconds / 5)};
}

ScoringSpeed measure_scoring(Context& context, const SavedModel& saved,
                             const LatencyRequest& request) {
  const Schema& schema = saved.manifest().model.schema;
  Scorer scorer(context, saved, request.batch_size, /*with_loss=*/false);
  IndexedBatch indexed{.batch = Batch(schema)};
  indexed.batch.make_room(request.batch_size);
  indexed.batch.rows = request.batch_size;
  Random random(0);
  return time_scoring(
      request, [&] { fill_randomly(schema, random, indexed.batch); },
      [&] {
        indexed.index(schema, scorer.table_groups());
        scorer.score(indexed);
      });
}

}  // namespace scull
