#include "scull/engine/train.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/engine/first_weights.h"
#include "scull/engine/fit.h"
#include "scull/engine/online/online.h"
#include "scull/engine/resume.h"
#include "scull/engine/run_report/run_report.h"
#include "scull/engine/slot_binding.h"
#include "scull/engine/steering.h"
#include "scull/engine/trainer.h"
#include "scull/engine/training_rows.h"

namespace scull {
namespace {

/// From the run's last state, and that of its best epoch.
void describe_run(const TrainJob& job, const Manifest& last, const Manifest& best,
                  TrainReport& report) {
  const History& at_best = best.history;
  report.is_validated = !at_best.epochs.empty() && !at_best.epochs.back().validation.empty();
  if (report.is_validated) {
    report.metrics = at_best.epochs.back().validation;
  } else {
    report.metrics = best.progress.epoch_steps > 0 || at_best.epochs.empty()
                         ? best.metrics
                         : at_best.epochs.back().training;
  }
  report.segments = at_best.segments;
  report.stopped_early = last.progress.epochs_done < job.epochs && has_stopped_early(job, last);
  report.history = last.history;
}

/// `folder` is null for a run that saves no checkpoints. The report is then complete.
TrainReport start_run(Context& context, const TrainJob& job, const TrainOptions& options,
                      RunFolder* folder, Manifest state) {
  FileSystem& file_system = context.file_system;
  FirstWeights first(file_system, job, folder);
  state.model = fit_model(context, job, first.earlier_model());
  state.reader = training_rows(file_system, job, state.model, 0).reader;
  state.probe = Batch(state.model.schema);

  Trainer trainer(context, job, options, folder, std::move(state));
  trainer.check_validation();
  first.load(trainer.store(), trainer.state());
  if (folder != nullptr) first.move_earlier_run_aside(*folder);
  TrainReport report{trainer.run()};
  describe_run(job, trainer.state(), trainer.state(), report);
  return report;
}

Report resume_run(Context& context, const TrainJob& job, const TrainOptions& options,
                  RunFolder& folder, const Manifest& wanted, std::optional<SavedModel> saved) {
  SCULL_ASSERT(saved.has_value());
  const Manifest& at = saved->manifest();
  // A kill may have come between saving and pruning.
  folder.prune(job.checkpoints.keep, at.history.standing.best_epoch);
  if (is_finished(job, at)) {
    log::info("nothing to train: this run is already finished, with {} epochs in {}",
              at.progress.epochs_done, job.checkpoints.folder);
    if (job.supervision.writes_events) {
      EventLog(context.file_system, folder.path(), at.history).close();
    }
    return {};
  }
  folder.check_names_are_free(at.progress.epochs_done, job.epochs);
  const TrainJob bound = bind_slots(context, job);
  Manifest state = resumed_state(at, wanted);
  widen_lists(state, bound.model.schema);
  Trainer trainer(context, bound, options, &folder, std::move(state));
  trainer.check_validation();
  trainer.resume(*saved);
  saved.reset();  // Its open files would keep their disk space after it is pruned.
  return trainer.run();
}

/// The folder may have gone further than the job asks.
CheckpointId last_asked_for(const TrainJob& job, const RunFolder& folder) {
  const std::vector<CheckpointId> ids = folder.checkpoints();
  const CheckpointId asked = std::min(CheckpointId{.epoch = job.epochs - 1}, ids.back());
  if (std::ranges::count(ids, asked) > 0) return asked;
  log::warn("{} is not kept, so the later {} stands for it", folder.path_of(asked),
            folder.path_of(ids.back()));
  return ids.back();
}

/// Everything here comes from the checkpoints, so it is the same for a run that was finished
/// before.
TrainReport conclude(Context& context, const TrainJob& job, RunFolder& folder) {
  const SavedModel last(context.file_system, folder.path_of(last_asked_for(job, folder)));
  const SavedModel best(context.file_system, folder.best_as_of(last));
  folder.mark_finished(best);
  TrainReport report;
  report.model = best.folder();
  report.last_model = last.folder();
  describe_run(job, last.manifest(), best.manifest(), report);
  if (report.stopped_early && report.history.guidance.is_stopped) {
    log::info("stopped early, as the run's hook asked; the best model is {}", report.model);
  } else if (report.stopped_early) {
    log::info("stopped early, after {} epochs without a gain in {}; the best model is {}",
              report.history.standing.epochs_without_gain, report.history.criterion.metric,
              report.model);
  }
  if (job.supervision.writes_report) {
    report.page = write_run_report(context, job, folder, last.manifest(), best);
  }
  return report;
}

}  // namespace

TrainReport train(Context& context, const TrainJob& job, const TrainOptions& options) {
  if (job.online) return train_online(context, job, *job.online, options);
  const Stopwatch stopwatch;
  FileSystem& file_system = context.file_system;
  Manifest wanted = identify_run(file_system, job);
  identify_start(file_system, job, wanted);
  if (job.checkpoints.folder.empty()) {
    TrainReport report =
        start_run(context, bind_slots(context, job), options, nullptr, std::move(wanted));
    report.seconds = stopwatch.seconds();
    return report;
  }
  RunFolder folder(file_system, job.checkpoints.folder, job.checkpoints.key);
  std::optional<SavedModel> saved =
      options.fresh ? std::nullopt : find_resume_point(file_system, folder, job, wanted);
  if (!saved) folder.check_names_are_free(0, job.epochs);
  const Report work =
      saved ? resume_run(context, job, options, folder, wanted, std::move(saved))
            : start_run(context, bind_slots(context, job), options, &folder, std::move(wanted));
  TrainReport report = conclude(context, job, folder);
  report.rows = work.rows;
  report.rows_rejected = work.rows_rejected;
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace scull
