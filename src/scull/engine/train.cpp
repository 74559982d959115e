#include "scull/engine/train.h"

#include <algorithm>
#include <cmath>

#include "scull/base/log.h"
#include "scull/engine/progress.h"
#include "scull/engine/resume.h"
#include "scull/engine/scorer.h"
#include "scull/engine/train_step.h"

namespace scull {
namespace {

constexpr int64_t kProbeRows = 4;

void log_profile(std::vector<OperatorTime> times) {
  std::ranges::stable_sort(times, std::greater(), &OperatorTime::seconds);
  double total = 0;
  for (const OperatorTime& time : times) total += time.seconds;
  for (const OperatorTime& time : times) {
    log::info("operator time: {:8.4f} s {:5.1f}% {}", time.seconds, 100 * time.seconds / total,
              time.name);
  }
}

/// A run that has work left. `state_` is what its next checkpoint will say.
class Trainer {
 public:
  Trainer(Context& context, const TrainJob& job, const TrainOptions& options, RunFolder& folder,
          std::vector<DataFile> files, Manifest state)
      : context_(context),
        job_(job),
        options_(options),
        folder_(folder),
        files_(std::move(files)),
        state_(std::move(state)),
        store_(make_local_store(job.model.graph, context.dtype(), job.optimizer, context.team)),
        step_(context, job.model, *store_, job.data.batch_size) {}

  void start_anew() {
    FileSystem& file_system = context_.file_system;
    const std::string& path = job_.initial_weights;
    if (path.empty()) {
      store_->initialize(job_.seed);
    } else if (path.ends_with(".safetensors")) {
      load_weights_file(file_system, path, *store_);
    } else {
      open_saved_model(file_system, path).load_weights(*store_);
    }
  }

  void resume(const SavedModel& saved) {
    saved.load_weights(*store_);
    saved.load_optimizer_state(*store_);
    state_.progress = saved.manifest().progress;
    saved_steps_ = state_.progress.steps;
    state_.probe = saved.manifest().probe;
    if (state_.progress.epoch_steps > 0) metrics_.restore(saved.metric_counters());
    log::info("resuming from {}, in epoch {} after step {}", saved.folder(),
              state_.progress.epochs_done, state_.progress.steps);
  }

  Report run() {
    while (state_.progress.epochs_done < job_.epochs) run_epoch();
    log_profile(step_.profile());
    report_.metrics = state_.metrics;
    return report_;
  }

 private:
  void run_epoch() {
    TrainingProgress& at = state_.progress;
    const int64_t rejected_before = at.position.rows_rejected;
    Feed feed(context_.file_system, context_.team,
              {.files = files_,
               .schema = job_.model.schema,
               .reader = state_.reader,
               .batch_size = job_.data.batch_size,
               .max_bad_rows = job_.data.max_bad_rows,
               .start = at.position},
              store_->table_groups());
    Progress progress({fmt::format("epoch: {}", at.epochs_done), job_.data.print_interval,
                       job_.epochs - at.epochs_done - 1, &metrics_});
    while (const IndexedBatch* indexed = next_batch(feed)) {
      progress.batch_read();
      const double loss_sum = train_on(*indexed);
      progress.batch_done(
          {at.epoch_steps - 1, indexed->batch.rows, loss_sum, indexed->fraction_done});
      save_if_due();
    }
    if (metrics_.rows() == 0) fail("{}: there is no row to train on", job_.data.path);
    report_.rows_rejected += feed.rows_rejected() - rejected_before;
    if (feed.rows_rejected() > 0)
      log::warn("{} bad rows were skipped in this epoch", feed.rows_rejected());
    progress.finish(metrics_.values());

    at = {.epochs_done = at.epochs_done + 1, .steps = at.steps, .rows = at.rows};
    save({.epoch = at.epochs_done - 1}, {});
    metrics_ = BinaryMetrics(BinaryMetrics::Auc::kHistogram);
  }

  /// Bad data ends the run, but `runner.max_bad_rows` may let it go on, so work that took time is
  /// saved. Less than that is dropped: the usual cure is to mend the data, and a checkpoint would
  /// then be in the way.
  const IndexedBatch* next_batch(Feed& feed) {
    try {
      return feed.next();
    } catch (const Error&) {
      const TrainingProgress& at = state_.progress;
      if (at.steps > saved_steps_ && since_save_.seconds() >= options_.seconds_worth_saving) {
        save({at.epochs_done, at.steps}, metrics_.counters());
      }
      throw;
    }
  }

  double train_on(const IndexedBatch& indexed) {
    TrainingProgress& at = state_.progress;
    const Batch& batch = indexed.batch;
    const std::optional<BatchResult> result = step_.run(indexed, at.steps + 1);
    if (!result) {
      fail<Error>(
          "the loss or a gradient is not finite in step {}, on the batch that ends at {}. The "
          "step was not applied. Lower the learning rate, or look for huge numbers in those rows",
          at.steps + 1, describe(indexed.position, files_));
    }
    if (at.steps == 0) state_.probe.append(batch, {0, std::min(batch.rows, kProbeRows)});
    metrics_.add(result->scores, batch.labels(), result->loss_sum);
    ++at.steps;
    ++at.epoch_steps;
    at.rows += batch.rows;
    at.position = indexed.position;
    report_.rows += batch.rows;
    return result->loss_sum;
  }

  void save_if_due() {
    const CheckpointPolicy& policy = job_.checkpoints;
    const TrainingProgress& at = state_.progress;
    const bool must_stop = options_.stop != nullptr && *options_.stop;
    if (must_stop || (policy.every_steps > 0 && at.steps % policy.every_steps == 0) ||
        (policy.every_seconds > 0 && since_save_.seconds() >= policy.every_seconds)) {
      save({at.epochs_done, at.steps}, metrics_.counters());
    }
    if (must_stop) {
      fail<TransientError>("stopped on request. The same command{} resumes from {}",
                           options_.fresh ? " without --fresh" : "", report_.model);
    }
  }

  void save(const CheckpointId& id, const std::vector<int64_t>& metric_counters) {
    state_.metrics = metrics_.values();
    state_.probe_scores = score_probe(context_, job_.model, *store_, state_.probe);
    if (!BatchResult{state_.probe_scores}.is_finite()) {
      fail<Error>("the weights overflowed in step {} and are not saved. Lower the learning rate",
                  state_.progress.steps);
    }
    folder_.publish(id, [&](const std::string& staging) {
      write_saved_model(context_.file_system, staging, state_, *store_, metric_counters);
    });
    report_.model = folder_.path_of(id);
    log::info("saved {}", report_.model);
    folder_.prune(job_.checkpoints.keep);
    since_save_.restart();
    saved_steps_ = state_.progress.steps;
  }

  Context& context_;
  const TrainJob& job_;
  const TrainOptions& options_;
  RunFolder& folder_;
  std::vector<DataFile> files_;
  Manifest state_;
  std::unique_ptr<Store> store_;
  TrainStep step_;
  BinaryMetrics metrics_{BinaryMetrics::Auc::kHistogram};
  Stopwatch since_save_;
  int64_t saved_steps_ = 0;
  Report report_;
};

std::vector<DataFile> training_files(FileSystem& file_system, const std::string& path) {
  std::vector<DataFile> files = find_data_files(file_system, path);
  for (const DataFile& file : files) {
    if (file.info.kind == FileInfo::Kind::kFile) continue;
    fail("{} is a stream, and training needs files that it can read again to resume", file.path);
  }
  return files;
}

/// Starting afresh moves checkpoints away, which must not include the one to start from.
void check_initial_weights_stay(const TrainJob& job, const RunFolder& folder) {
  if (job.initial_weights.empty()) return;
  const std::string initial = canonical_path(job.initial_weights) + "/";
  for (const CheckpointId& id : folder.checkpoints()) {
    if (initial == canonical_path(job.checkpoints.folder) + "/" ||
        initial.starts_with(canonical_path(folder.path_of(id)) + "/")) {
      fail(
          "--fresh would move {}, which runner.model_init_path names. Choose another "
          "runner.model_save_path",
          job.initial_weights);
    }
  }
}

/// The folder may have gone further than the job asks.
Report finished_report(FileSystem& file_system, const TrainJob& job, const RunFolder& folder,
                       const SavedModel& newest) {
  log::info("nothing to train: this run is already finished, with {} epochs in {}",
            newest.manifest().progress.epochs_done, job.checkpoints.folder);
  const CheckpointId last{.epoch = job.epochs - 1};
  if (std::ranges::count(folder.checkpoints(), last) == 0) {
    log::warn("{} is not kept, so the later {} stands for it", folder.path_of(last),
              newest.folder());
    return {.model = newest.folder(), .metrics = newest.manifest().metrics};
  }
  const SavedModel asked(file_system, folder.path_of(last));
  return {.model = asked.folder(), .metrics = asked.manifest().metrics};
}

}  // namespace

Report train(Context& context, const TrainJob& job, const TrainOptions& options) {
  const Stopwatch stopwatch;
  FileSystem& file_system = context.file_system;
  std::vector<DataFile> files = training_files(file_system, job.data.path);
  RunFolder folder(file_system, job.checkpoints.folder);
  Manifest state{.model = job.model,
                 .reader = job.data.reader.applied_to({}),
                 .settings = job.identity,
                 .data = fingerprint(file_system, files),
                 .probe = Batch(job.model.schema)};

  const std::optional<SavedModel> saved =
      options.fresh ? std::nullopt : find_resume_point(file_system, folder, state);
  const int64_t epochs_done = saved ? saved->manifest().progress.epochs_done : 0;
  if (saved)
    folder.prune(job.checkpoints.keep);  // A kill may have come between saving and pruning.
  if (saved && epochs_done >= job.epochs) {
    Report report = finished_report(file_system, job, folder, *saved);
    report.seconds = stopwatch.seconds();
    return report;
  }
  folder.check_names_are_free(epochs_done, job.epochs);

  Trainer trainer(context, job, options, folder, std::move(files), std::move(state));
  if (saved) {
    trainer.resume(*saved);
  } else {
    trainer.start_anew();
  }
  // Only now that the new run is known to start.
  if (options.fresh && !folder.checkpoints().empty()) {
    check_initial_weights_stay(job, folder);
    log::info("moved the earlier run to {}", folder.move_aside());
  }
  Report report = trainer.run();
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace scull
