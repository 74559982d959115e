#include "scull/engine/crew.h"

#include "scull/data/matching.h"
#include "scull/engine/batch_queue.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/share_feed.h"
#include "scull/engine/training_rows.h"

namespace scull {
namespace {

class LocalCrew final : public Crew {
 public:
  LocalCrew(Context& context, const TrainJob& job, const Model& model)
      : context_(context), job_(job), learner_(make_learner(context, model.graph, job.optimizer)) {
    compile(model);
  }

  Store& store() override { return learner_->store(); }

  void begin_pass(Manifest& state) override {
    state_ = &state;
    const TrainingProgress& at = state.progress;
    if (list_widths(state.model.schema) != widths_) compile(state.model);
    GradientStep& step = learner_->gradient_step();
    if (std::exchange(counted_phase_, at.phase) != at.phase) {
      step.set_item_counts(count_items(context_, job_, state.model, at.phase));
    }
    step.set_gradient_factor(job_.phase(at.phase).gradient_factor);
    LoaderOptions rows =
        training_rows(context_.file_system, job_, state.model, at.epochs_done, at.phase);
    rows.batch_size *= learner_->batches_per_step();
    feed_ = std::make_unique<ShareFeed>(context_, std::move(rows), learner_->indexed_groups(),
                                        at.positions());
    batches_ = std::make_unique<BatchQueue>(
        state.model.schema, [this](IndexedBatch& indexed) { return feed_->next(indexed); });
  }

  bool await_step(double rate_factor) override {
    learner_->set_rate_factor(rate_factor);
    return batches_->advance();
  }

  TakenStep take_step() override {
    TrainingProgress& at = state_->progress;
    const Schema& schema = state_->model.schema;
    const IndexedBatch& indexed = batches_->current();
    check_negatives(schema, indexed.batch, feed_->path(), at.steps == 0);
    // The feed may move on during the step.
    const int share = feed_->share();
    last_file_ = feed_->file();
    const std::optional<BatchResult> result =
        learner_->run(indexed, at.steps + 1, batches_->overlap());
    if (!result) {
      fail_for_step_not_finite(at.steps + 1, place_in(last_file_, indexed.position));
    }
    at.position_of(share) = indexed.position;
    std::optional<double> done = indexed.fraction_done;
    if (done && !at.shares.empty()) done = (share + *done) / static_cast<double>(at.shares.size());
    return {scored_rows(schema, indexed.batch, *result), indexed.batch, done};
  }

  int64_t end_pass() override { return std::exchange(feed_, nullptr)->rows_rejected(); }
  std::vector<OperatorTime> profile() override { return learner_->gradient_step().profile(); }

 private:
  void compile(const Model& model) {
    learner_->compile(model, largest_batch(job_) * learner_->batches_per_step(), job_.seed);
    widths_ = list_widths(model.schema);
    counted_phase_ = -1;
  }

  Context& context_;
  const TrainJob& job_;
  std::unique_ptr<Learner> learner_;
  std::vector<int64_t> widths_;  // Of the lists that it is compiled for.
  int64_t counted_phase_ = -1;   // Whose items it has the counts of.
  Manifest* state_ = nullptr;
  std::unique_ptr<ShareFeed> feed_;
  std::unique_ptr<BatchQueue> batches_;
  DataFile last_file_;  // Kept for its memory.
};

}  // namespace

std::unique_ptr<Crew> make_local_crew(Context& context, const TrainJob& job,
                                      const Manifest& state) {
  return std::make_unique<LocalCrew>(context, job, state.model);
}

int64_t largest_batch(const TrainJob& job) {
  int64_t rows = job.data.batch_size;
  for (const DataPass& phase : job.later_phases) rows = std::max(rows, phase.batch_size);
  return rows;
}

void fail_for_step_not_finite(int64_t step, const std::string& place) {
  fail<Error>(
      "the loss or a gradient is not finite in step {}, on the batch that ends at {}. The step was "
      "not applied. Lower the learning rate, or look for huge numbers in those rows",
      step, place);
}

void check_rows_rejected(const DataPass& data, int64_t rows_rejected) {
  if (rows_rejected <= data.max_bad_rows) return;
  fail("{}: the workers have skipped {} bad rows between them, and runner.max_bad_rows is {}",
       data.path, rows_rejected, data.max_bad_rows);
}

}  // namespace scull
