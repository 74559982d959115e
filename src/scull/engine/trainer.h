#pragma once

#include <memory>
#include <optional>

#include "scull/base/stopwatch.h"
#include "scull/checkpoint/run_folder.h"
#include "scull/checkpoint/snapshot_folder.h"
#include "scull/engine/event_log.h"
#include "scull/engine/metrics/running_metrics.h"
#include "scull/engine/observer.h"
#include "scull/engine/result_dump.h"
#include "scull/engine/train.h"

namespace scull {

/// The loop over the epochs of a run that has work left. Give it weights, and then call `run`.
class Trainer {
 public:
  /// `state` is where the run stands. All other arguments must outlive the trainer. `folder` is
  /// null for a run that saves no checkpoints.
  Trainer(Context& context, const TrainJob& job, const TrainOptions& options, RunFolder* folder,
          Manifest state);

  Store& store() { return crew_->store(); }
  /// What the next checkpoint will say.
  Manifest& state() { return state_; }

  /// Takes the arrays of the checkpoint whose state it was made with.
  void resume(const SavedModel& saved);

  /// Throws what the first validation would at its start, so that no epoch is spent in vain.
  void check_validation();

  /// Returns the rows that it trained on and rejected.
  Report run();

 private:
  void open_outputs();
  void train_epoch();
  void train_phase();
  void finish_epoch();
  bool await_step();
  TakenStep take_step();
  double rate_factor_at(int64_t step) const;
  void extend_curve(const ScoredRows& rows);
  void validate(EpochRecord& record);

  bool is_epoch_due(int64_t every_epochs) const;
  void save_if_due();
  void save_if_worthwhile();
  void save_within_epoch();
  void save(const CheckpointId& id, const std::vector<int64_t>& metric_counters);
  /// Brings the state's metrics and probe scores up to date.
  void prepare_save();

  Context& context_;
  const TrainJob& job_;
  const TrainOptions& options_;
  RunFolder* folder_;
  Manifest state_;
  std::unique_ptr<Crew> crew_;
  RunningMetrics metrics_;
  Observers observers_;
  std::optional<EventLog> events_;
  std::optional<SnapshotFolder> step_snapshots_;
  std::optional<SnapshotFolder> inference_snapshots_;
  std::optional<ResultDump> dump_;  // Of the epoch in progress.
  // What has fallen due, and is saved once the crew is at rest.
  bool owes_checkpoint_ = false;
  std::optional<int64_t> owed_snapshot_;
  Stopwatch since_save_;
  int64_t saved_steps_ = 0;
  int64_t validation_rows_ = 0;
  Report report_;
};

}  // namespace scull
