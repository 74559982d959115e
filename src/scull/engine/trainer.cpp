#include "scull/engine/trainer.h"

#include <algorithm>
#include <bit>

#include "scull/base/interruption.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/matching.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/inference_model.h"
#include "scull/engine/progress.h"
#include "scull/engine/steering.h"
#include "scull/engine/training_rows.h"

namespace scull {
namespace {

/// The curve gains this many points whenever the step count doubles, so that it stays small enough
/// for every manifest and no point is ever taken back.
constexpr uint64_t kPointsPerDoubling = 64;
constexpr size_t kMostPoints = 64 * kPointsPerDoubling;

bool is_on_curve(uint64_t step) {
  return step % std::max<uint64_t>(std::bit_floor(step) / kPointsPerDoubling, 1) == 0;
}

/// A few rows can be ranked perfectly by luck.
void warn_if_label_leaks(const Manifest& state, int64_t validation_rows) {
  constexpr int64_t kFewestRows = 100;
  constexpr double kSuspiciousAuc = 0.999;
  if (!state.model.schema.features || validation_rows < kFewestRows) return;
  const History& history = state.history;
  const auto best = std::ranges::find_if(history.epochs, [&](const EpochRecord& record) {
    return record.epoch == history.standing.best_epoch;
  });
  if (best == history.epochs.end()) return;
  for (const Label& part : state.model.schema.label().parts()) {
    const auto auc = best->validation.find(part.name.empty() ? "auc" : "auc_" + part.name);
    if (auc != best->validation.end() && auc->second >= kSuspiciousAuc) {
      return log::warn(
          "the validation {} is {:.6f}, so a feature may give the label away. Remove any that is "
          "known only once the label is",
          auc->first, auc->second);
    }
  }
}

}  // namespace

Trainer::Trainer(Context& context, const TrainJob& job, const TrainOptions& options,
                 RunFolder* folder, Manifest state)
    : context_(context),
      job_(job),
      options_(options),
      folder_(folder),
      state_(std::move(state)),
      crew_(options.make_crew(context, job, state_)),
      metrics_(state_.model.schema.label()),
      observers_(job, options.observer, state_) {
  state_.history.curve.reserve(kMostPoints);
}

void Trainer::resume(const SavedModel& saved) {
  saved.load_weights(store());
  saved.load_optimizer_state(store());
  if (state_.progress.epoch_steps > 0) metrics_.restore(saved.metric_counters());
  log::info("resuming from {}, in epoch {} after step {}", saved.folder(),
            state_.progress.epochs_done, state_.progress.steps);
}

void Trainer::check_validation() {
  if (!job_.validation_data.exists()) return;
  LoaderOptions rows = validation_rows(context_.file_system, job_, state_.model);
  rows.keep = Measurement(state_.model.schema.label(), job_.data.breakdown).columns();
  rows.batch_size = 1;
  Loader loader(context_.file_system, context_.team, rows);
  Batch batch = loader.make_batch();
  if (!loader.next(batch)) {
    const std::string& path = job_.validation_data.path;
    fail("{}: there is no row to validate on{}", path.empty() ? job_.data.path : path,
         path.empty() ? ". Raise runner.valid_fraction, or set an earlier runner.valid_from" : "");
  }
  check_negatives(rows.schema, batch, rows.files[0].path, /*is_first_batch=*/true);
}

void Trainer::open_outputs() {
  FileSystem& file_system = context_.file_system;
  if (folder_ != nullptr && job_.supervision.writes_events) {
    events_.emplace(file_system, folder_->path(), state_.history);
  }
  if (const std::string& path = job_.step_snapshots.folder; !path.empty()) {
    step_snapshots_.emplace(file_system, path, SnapshotFolder::Kind::kSteps);
  }
  if (const std::string& path = job_.inference_snapshots.folder; !path.empty()) {
    inference_snapshots_.emplace(file_system, path, SnapshotFolder::Kind::kInference);
  }
  if (state_.progress.epochs_done > 0 || state_.progress.epoch_steps > 0) return;
  if (step_snapshots_) step_snapshots_->move_all_aside();
  if (inference_snapshots_) inference_snapshots_->move_all_aside();
}

Report Trainer::run() {
  saved_steps_ = state_.progress.steps;
  open_outputs();
  try {
    while (!is_finished(job_, state_)) {
      train_epoch();
      finish_epoch();
    }
  } catch (const Interrupted&) {
    if (state_.progress.steps > saved_steps_) save_within_epoch();
    throw;
  }
  if (events_) events_->close();
  log_profile(crew_->profile());
  warn_if_label_leaks(state_, validation_rows_);
  return report_;
}

void Trainer::train_epoch() {
  TrainingProgress& at = state_.progress;
  if (const std::string& path = job_.data.log.dump_path; !path.empty()) {
    dump_.emplace(context_.file_system, fmt::format("{}_epoch_{}", path, at.epochs_done),
                  at.epoch_steps);
  }
  state_.history.segments.clear();
  observers_.start_epoch();
  train_phase();
  while (at.phase + 1 < job_.phase_count() && !observers_.cut_epoch_short()) {
    ++at.phase;
    at.steps_before_phase = at.epoch_steps;
    at.position = {};
    at.shares.clear();
    metrics_ = RunningMetrics(state_.model.schema.label());
    train_phase();
  }
  if (dump_) dump_->commit();
  dump_.reset();
}

void Trainer::train_phase() {
  const TrainingProgress& at = state_.progress;
  const DataPass& data = job_.phase(at.phase);
  if (job_.phase_count() > 1)
    log::info("epoch {}: phase {}", at.epochs_done, quote(data.log.phase));
  const int64_t rejected_before = at.rows_rejected();
  crew_->begin_pass(state_);
  Progress progress(
      {.label = fmt::format("epoch: {}", at.epochs_done),
       .print_interval = data.print_interval,
       .later_passes = (job_.epochs - at.epochs_done) * job_.phase_count() - at.phase - 1,
       .metrics = &metrics_,
       .log = data.log,
       .is_training = true,
       .epoch = std::to_string(at.epochs_done),
       .has_only_matches = has_only_matches(job_.model)});
  while (await_step()) {
    progress.batch_read(crew_->seconds_reading());
    const TakenStep step = take_step();
    progress.batch_done({at.epoch_steps - at.steps_before_phase - 1, std::ssize(step.rows),
                         step.rows.loss_sum, step.fraction_done, &step.rows});
    if (dump_) dump_->add(progress.figures(), step.rows);
    const SavingScope saving;  // A resumed run would not tell observers of this step.
    observers_.end_step(metrics_);
    save_if_due();
    progress.resume_waiting();
  }
  const int64_t rejected = crew_->end_pass();
  if (metrics_.rows() == 0) fail("{}: there is no row to train on", data.path);
  check_rows_rejected(data, rejected);
  report_.rows_rejected += rejected - rejected_before;
  if (rejected > 0) log::warn("{} bad rows were skipped in this epoch", rejected);
  progress.finish(metrics_.headline());
}

void Trainer::finish_epoch() {
  TrainingProgress& at = state_.progress;
  const bool validates = job_.validation_data.exists();
  // Validation rows that were never read to the end may turn out bad.
  if (validates && !state_.history.standing.best_epoch) save_if_worthwhile();
  if (job_.runner_hook && at.epochs_done == 0) save_if_worthwhile();  // So may a hook.
  store().end_epoch();
  EpochRecord record{at.epochs_done, at.steps,
                     job_.optimizer.learning_rate * rate_factor_at(at.steps), metrics_.values()};
  if (validates) validate(record);
  // A run that was saved from here on would judge this epoch twice.
  const SavingScope saving;
  observers_.end_epoch(record);
  state_.history.epochs.push_back(std::move(record));
  at = {.epochs_done = at.epochs_done + 1, .steps = at.steps, .rows = at.rows};
  const CheckpointId id{.epoch = at.epochs_done - 1};
  // Before the checkpoint, after which a resumed run would not come back here.
  if (inference_snapshots_ && is_epoch_due(job_.inference_snapshots.every)) {
    prepare_save();
    inference_snapshots_->publish(
        id.name(), inference_manifest(context_, state_, store(), job_.inference_outputs), store());
  }
  if (folder_ != nullptr && is_epoch_due(job_.checkpoints.every_epochs)) save(id, {});
  if (events_) events_->catch_up(state_.history);
  metrics_ = RunningMetrics(state_.model.schema.label());
}

bool Trainer::await_step() {
  if (observers_.cut_epoch_short() && crew_->come_to_rest()) return false;
  try {
    return crew_->await_step(rate_factor_at(state_.progress.steps + 1));
  } catch (const Error&) {
    save_if_worthwhile();
    throw;
  }
}

TakenStep Trainer::take_step() {
  TrainingProgress& at = state_.progress;
  const TakenStep step = crew_->take_step();
  check_rows_rejected(job_.phase(at.phase), at.rows_rejected());
  if (state_.probe.rows == 0) {
    constexpr int64_t kProbeBytes = 1 << 20;  // Of images, which the manifest would spell out.
    const int64_t rows =
        std::clamp<int64_t>(kProbeBytes / state_.model.schema.row_bytes(), 1, kProbeRows);
    state_.probe.append(step.sample, {0, std::min(step.sample.rows, rows)});
  }
  ++at.steps;
  ++at.epoch_steps;
  at.rows += std::ssize(step.rows);
  report_.rows += std::ssize(step.rows);
  metrics_.add(step.rows);
  extend_curve(step.rows);
  return step;
}

double Trainer::rate_factor_at(int64_t step) const { return rate_factor(job_, state_, step); }

void Trainer::extend_curve(const ScoredRows& rows) {
  History& history = state_.history;
  const int64_t step = state_.progress.steps;
  history.pending_loss += rows.weighted_loss();
  history.pending_weight += rows.total_weight();
  if (!is_on_curve(step)) return;
  history.curve.push_back({step, history.pending_loss / history.pending_weight,
                           job_.optimizer.learning_rate * rate_factor_at(step)});
  history.pending_loss = history.pending_weight = 0;
  if (events_) events_->catch_up(history);
}

void Trainer::validate(EpochRecord& record) {
  const LoaderOptions rows = validation_rows(context_.file_system, job_, state_.model);
  Scorer scorer(context_, state_.model, store(), rows.batch_size);
  Report measured = measure(context_, scorer, rows, job_.data.breakdown, {.label = "validation"});
  validation_rows_ = measured.rows;
  record.validation = std::move(measured.metrics);
  History& history = state_.history;
  history.segments = std::move(measured.segments);
  Standing& standing = history.standing;
  judge_epoch(job_.supervision.schedule, history.criterion.metric, record, standing);
  log::info("validation after epoch {}: {}; {}", record.epoch, to_string(record.validation),
            standing.epochs_without_gain == 0
                ? "the best so far"
                : fmt::format("no gain over epoch {}", standing.best_epoch.value_or(0)));
}

/// For the epoch that has just ended.
bool Trainer::is_epoch_due(int64_t every_epochs) const {
  const int64_t done = state_.progress.epochs_done;
  return done % every_epochs == 0 || is_finished(job_, state_) ||
         state_.history.standing.best_epoch == done - 1;
}

void Trainer::save_if_due() {
  const TrainingProgress& at = state_.progress;
  const CheckpointPolicy& policy = job_.checkpoints;
  if (step_snapshots_ && (at.epoch_steps - 1) % job_.step_snapshots.every == 0) {
    owed_snapshot_ = at.epoch_steps - 1;
  }
  const bool must_stop = options_.stop != nullptr && *options_.stop;
  const bool is_due = (policy.every_steps > 0 && at.steps % policy.every_steps == 0) ||
                      (policy.every_seconds > 0 && since_save_.seconds() >= policy.every_seconds);
  owes_checkpoint_ = owes_checkpoint_ || must_stop || (is_due && folder_ != nullptr);
  if ((!owes_checkpoint_ && !owed_snapshot_) || !crew_->come_to_rest()) return;
  if (const std::optional<int64_t> batch = std::exchange(owed_snapshot_, std::nullopt);
      batch && step_snapshots_) {
    prepare_save();
    step_snapshots_->publish(SnapshotFolder::step_name(at.epochs_done, *batch), state_, store());
  }
  if (std::exchange(owes_checkpoint_, false)) save_within_epoch();
  if (must_stop && folder_ == nullptr)
    fail<TransientError>("stopped on request, with no checkpoint to resume from");
  if (must_stop) {
    fail<TransientError>("stopped on request. The same command{} resumes from {}",
                         options_.fresh ? " without --fresh" : "", report_.model);
  }
}

/// Bad data ends the run, but `runner.max_bad_rows` may let it go on, so work that took time is
/// saved. Less than that is dropped: the usual cure is to mend the data, and a checkpoint would
/// then be in the way.
void Trainer::save_if_worthwhile() {
  if (state_.progress.steps > saved_steps_ &&
      since_save_.seconds() >= options_.seconds_worth_saving) {
    save_within_epoch();
  }
}

void Trainer::save_within_epoch() {
  if (folder_ == nullptr || !crew_->is_at_rest()) return;
  const SavingScope saving;
  if (dump_) dump_->sync();
  save({state_.progress.epochs_done, state_.progress.steps}, metrics_.counters());
}

void Trainer::prepare_save() {
  state_.metrics = metrics_.values();
  state_.probe_scores = score_probe(context_, state_.model, store(), state_.probe);
  if (!are_finite(state_.probe_scores)) {
    fail<Error>("the weights overflowed in step {} and are not saved. Lower the learning rate",
                state_.progress.steps);
  }
}

void Trainer::save(const CheckpointId& id, const std::vector<int64_t>& metric_counters) {
  prepare_save();
  folder_->publish(id.name(), [&](const std::string& staging) {
    write_saved_model(context_.file_system, staging, state_, store(), metric_counters);
  });
  report_.model = folder_->path_of(id);
  log::info("saved {}", report_.model);
  folder_->prune(job_.checkpoints.keep, state_.history.standing.best_epoch);
  since_save_.restart();
  saved_steps_ = state_.progress.steps;
}

}  // namespace scull
