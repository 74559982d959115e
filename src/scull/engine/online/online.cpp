#include "scull/engine/online/online.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include "scull/base/interruption.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/encoder.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/first_weights.h"
#include "scull/engine/fit.h"
#include "scull/engine/online/archive.h"
#include "scull/engine/online/gate.h"
#include "scull/engine/progress.h"
#include "scull/engine/resume.h"
#include "scull/engine/slot_binding.h"
#include "scull/engine/steering.h"
#include "scull/engine/training_rows.h"
#include "scull/remote/any_file_system.h"

namespace scull {
namespace {

/// Among a checkpoint's metrics: what the gate compares with.
const std::string kPublishedAuc = "auc_of_last_version";
/// And, behind their names, those of its last pass after it was learnt.
const std::string kAfterLearning = "_after_learning";
const std::array<std::string, 2> kGatedMetrics{"auc", "calibration"};

class OnlineRun {
 public:
  OnlineRun(Context& context, const TrainJob& job, const OnlinePlan& plan,
            const TrainOptions& options)
      : context_(context),
        file_system_(context.file_system),
        unbound_(job),
        job_(job),
        plan_(plan),
        calendar_(job.data.calendar.value_or(Calendar())),
        options_(options),
        folder_(file_system_, job.checkpoints.folder, job.checkpoints.key),
        pass_(job.data.pass) {}

  TrainReport run() {
    take_over_folder();
    if (calendar_.day_of(pass_) > plan_.last_day) {
      log::info("nothing to train: this run goes on with {}, and runner.end_day is {}", label(),
                day_name(plan_.last_day));
    }
    while (calendar_.day_of(pass_) <= plan_.last_day) {
      const bool has_rows = prepare_pass();
      if (has_rows) learn();
      finish_pass();
    }
    if (!archive_) fail("{}: there is no row to train on in any of these days", job_.data.path);
    const auto newest = [&](bool is_checkpoint) {
      const std::optional<DayId> id = archive().newest(is_checkpoint);
      return id ? archive().path_of(*id) : "";
    };
    report_.last_model = newest(true);
    report_.model = newest(false).empty() ? report_.last_model : newest(false);
    report_.metrics = before_;
    return report_;
  }

 private:
  Archive& archive() {
    return archive_ ? *archive_ : archive_.emplace(file_system_, folder_, unbound_, plan_);
  }
  Store& store() { return crew_->store(); }
  std::string label() const {
    return fmt::format("day: {}, pass: {}", day_name(calendar_.day_of(pass_)),
                       calendar_.number_in_day(pass_));
  }

  /// Finds the checkpoint to go on from, if the folder holds this job's run.
  void take_over_folder() {
    state_.settings = run_settings(unbound_);
    if (options_.fresh || !folder_.holds_run()) return;
    const std::vector<DayId> ids = list_day_models(file_system_, folder_.path());
    std::vector<std::string> changes{"it was trained in epochs, and not online"};
    std::optional<Manifest> newest;
    if (!ids.empty()) {
      const DayId latest = std::ranges::max(
          ids, {}, [](const DayId& id) { return std::pair(id.is_checkpoint, id); });
      const std::string path = join_path(join_path(folder_.path(), latest.name()), kManifestFile);
      newest = parse_manifest(file_system_.read_all(path), path);
      changes = differences_of_runs(*newest, state_, unbound_);
    }
    if (const std::optional<std::string>& source = unbound_.supervision.warm_start;
        source && !(newest && changes.empty() && began_from(*newest, folder_, *source))) {
      return;
    }
    if (!changes.empty()) fail_for_other_run(folder_.path(), changes, unbound_);
    is_ours_ = true;
    const std::optional<DayId> last = archive().newest(/*is_checkpoint=*/true);
    if (!last) return;
    resume(SavedModel(file_system_, archive().path_of(*last)));
    pass_ = std::max(pass_, last->day * calendar_.passes_per_day() + last->pass);
  }

  void resume(SavedModel saved) {
    const auto settings = state_.settings;
    state_ = saved.manifest();
    state_.settings = settings;
    passes_learnt_ = state_.progress.epochs_done;
    before_ = state_.metrics;
    if (const auto auc = before_.extract(kPublishedAuc)) published_auc_ = auc.mapped();
    for (const std::string& name : kGatedMetrics) {
      if (const auto value = before_.extract(name + kAfterLearning)) after_[name] = value.mapped();
    }
    resumed_.emplace(std::move(saved));
  }

  /// Only once there is work, since the weights may be large.
  void load_resumed() {
    if (!resumed_) return;
    crew_ = options_.make_crew(context_, job_, state_);
    resumed_->load_weights(store());
    resumed_->load_optimizer_state(store());
    log::info("resuming from {}", resumed_->folder());
    resumed_.reset();
  }

  void start() {
    FirstWeights first(file_system_, job_, &folder_);
    state_.model = fit_model(context_, job_, first.earlier_model());
    state_.reader = training_rows(file_system_, job_, state_.model, pass_).reader;
    state_.probe = Batch(state_.model.schema);
    crew_ = options_.make_crew(context_, job_, state_);
    first.load(store(), state_);
    if (!is_ours_) first.move_earlier_run_aside(folder_);
    archive();
    if (plan_.has_first_base) publish({calendar_.day_of(pass_)});
  }

  void await_data() {
    forget_remote_files();
    if (calendar_.done_file.empty()) return;
    for (const std::string& folder : calendar_.folders(job_.data.path, pass_)) {
      const std::string path = join_path(folder, calendar_.done_file);
      if (!file_system_.info(path)) log::info("waiting for {}", path);
      for (; !file_system_.info(path); forget_remote_files()) {
        for (const Stopwatch slept; slept.seconds() < plan_.poll_seconds;) {
          stop_if_asked();
          std::this_thread::sleep_for(
              std::chrono::duration<double>(std::min(plan_.poll_seconds, 0.05)));
        }
      }
    }
  }

  void stop_if_asked() const {
    check_interruption();
    if (options_.stop == nullptr || !*options_.stop) return;
    fail<TransientError>("stopped on request. The same command{} goes on with {}",
                         options_.fresh ? " without --fresh" : "", label());
  }

  /// In their order in the files.
  LoaderOptions rows_to_score(const Model& model) const {
    LoaderOptions rows = training_rows(file_system_, job_, model, pass_);
    rows.sampling = {rows.sampling.seed};
    return rows;
  }

  Batch first_rows(LoaderOptions rows) const {
    rows.batch_size = kProbeRows;
    Loader loader(file_system_, context_.team, rows);
    Batch batch = loader.make_batch();
    if (!loader.next(batch)) batch.rows = 0;
    return batch;
  }

  /// Binds the job to the pass, and returns whether that has rows.
  bool bind_pass() {
    TrainJob next = unbound_;
    next.data.pass = pass_;
    if (next.data.files(file_system_).empty()) return false;
    job_ = bind_slots(context_, std::move(next));
    if (crew_) widen_lists(state_, job_.model.schema);
    LoaderOptions rows = rows_to_score(crew_ ? state_.model : job_.model);
    // Features cannot encode a row until they are fitted.
    if (!crew_ && rows.schema.features) rows.schema = with_raw_fields(rows.schema);
    return first_rows(rows).rows > 0;
  }

  /// Waits for the pass and scores it. The weights are still those of the pass before, so whatever
  /// goes wrong here, they can be saved.
  bool prepare_pass() {
    try {
      stop_if_asked();
      await_data();
      load_resumed();
      if (!bind_pass()) {
        log::info("{} has no rows", label());
        return false;
      }
      if (!crew_) start();
      state_.probe = first_rows(rows_to_score(state_.model));
      before_ = score(rows_to_score(state_.model), label() + ", before learning");
      return true;
    } catch (const Error& error) {
      const bool is_asked = options_.stop != nullptr && *options_.stop;
      const bool is_of_data = dynamic_cast<const InputError*>(&error) != nullptr;
      const bool is_interrupted = dynamic_cast<const Interrupted*>(&error) != nullptr;
      if (has_unsaved_work_ && (is_asked || is_of_data || is_interrupted)) save_checkpoint();
      throw;
    }
  }

  MetricValues score(const LoaderOptions& rows, const std::string& heading) {
    Scorer scorer(context_, state_.model, store(), rows.batch_size);
    const Report measured =
        measure(context_, scorer, rows, job_.data.breakdown, {.label = heading});
    log::info("{}: {}", heading, to_string(measured.metrics));
    return measured.metrics;
  }

  void learn() {
    TrainingProgress& at = state_.progress;
    at = {.epochs_done = pass_, .steps = at.steps, .rows = at.rows};
    RunningMetrics metrics(state_.model.schema.label());
    crew_->begin_pass(state_);
    Progress progress({.label = label(),
                       .print_interval = job_.data.print_interval,
                       .metrics = &metrics,
                       .log = job_.data.log,
                       .is_training = true,
                       .epoch = label(),
                       .has_only_matches = has_only_matches(job_.model)});
    while (crew_->await_step(rate_factor(job_, state_, at.steps + 1))) {
      progress.batch_read(crew_->seconds_reading());
      const TakenStep step = crew_->take_step();
      ++at.steps;
      at.rows += std::ssize(step.rows);
      report_.rows += std::ssize(step.rows);
      metrics.add(step.rows);
      progress.batch_done({at.epoch_steps++, std::ssize(step.rows), step.rows.loss_sum,
                           step.fraction_done, &step.rows});
      progress.resume_waiting();
    }
    const int64_t rejected = crew_->end_pass();
    check_rows_rejected(job_.data, rejected);
    report_.rows_rejected += rejected;
    if (metrics.rows() > 0) progress.finish(metrics.headline());
    ++passes_learnt_;
    has_unsaved_work_ = true;
    after_.clear();
    if (plan_.gate.has_limits() && job_.validation_data.path.empty()) {
      after_ = score(rows_to_score(state_.model), label() + ", after learning");
    }
  }

  /// A checkpoint comes after all versions up to it, so that a resumed run misses none.
  void finish_pass() {
    const int64_t day = calendar_.day_of(pass_);
    const int64_t number = calendar_.number_in_day(pass_);
    const bool ends_day = number == calendar_.passes_per_day();
    const SavingScope saving;
    if (crew_ && number % plan_.passes_per_delta == 0) publish({day, number});
    if (crew_ && ends_day) {
      store().end_day();
      publish({day + 1});
    }
    ++pass_;
    if (crew_ && (ends_day || number % plan_.passes_per_checkpoint == 0)) save_checkpoint();
  }

  Manifest manifest_to_save() {
    Manifest manifest = state_;
    manifest.progress = {.epochs_done = passes_learnt_,
                         .steps = state_.progress.steps,
                         .rows = state_.progress.rows};
    manifest.metrics = before_;
    manifest.probe_scores = score_probe(context_, state_.model, store(), state_.probe);
    return manifest;
  }

  void save_checkpoint() {
    const SavingScope saving;
    Manifest manifest = manifest_to_save();
    if (!are_finite(manifest.probe_scores)) {
      fail<Error>("the weights overflowed by step {} and are not saved. Lower the learning rate",
                  state_.progress.steps);
    }
    if (published_auc_) manifest.metrics[kPublishedAuc] = *published_auc_;
    for (const std::string& name : kGatedMetrics) {
      if (after_.contains(name)) manifest.metrics[name + kAfterLearning] = after_.at(name);
    }
    archive().save_checkpoint({calendar_.day_of(pass_), calendar_.number_in_day(pass_) - 1, true},
                              manifest, store());
    has_unsaved_work_ = false;
  }

  /// Returns the gate's objection, if any. `judged` gets the metrics that the version goes by.
  std::string judge(MetricValues& judged) {
    const Gate& gate = plan_.gate;
    if (!job_.validation_data.path.empty()) {
      judged = score(validation_rows(file_system_, job_, state_.model), "validation");
      return objection(gate, judged, published_auc_);
    }
    if (!gate.has_limits()) return "";
    if (after_.empty()) return "there are no rows to judge it by yet";
    if (const std::string why = objection(gate, before_, published_auc_); !why.empty()) {
      return "before the pass was learnt, " + why;
    }
    return objection(gate, after_, published_auc_);
  }

  void publish(const DayId& id) {
    const std::string not_finite = "a weight or a score is not finite";
    Manifest manifest = manifest_to_save();
    std::string why = are_finite(manifest.probe_scores) ? judge(manifest.metrics) : not_finite;
    if (why.empty() && !archive().publish(id, manifest, store())) why = not_finite;
    if (!why.empty()) return log::warn("{} is not published: {}", id.name(), why);
    restart_export_scores(store(), job_.optimizer, id.pass == 0);
    if (const double auc = value_in(manifest.metrics, "auc"); !std::isnan(auc))
      published_auc_ = auc;
  }

  Context& context_;
  FileSystem& file_system_;
  const TrainJob& unbound_;
  TrainJob job_;  // Bound to the last pass that had files. The crew refers to it.
  const OnlinePlan& plan_;
  Calendar calendar_;
  const TrainOptions& options_;
  RunFolder folder_;
  bool is_ours_ = false;  // Whether what the folder holds is of this run.
  std::optional<Archive> archive_;
  std::optional<SavedModel> resumed_;
  Manifest state_;
  std::unique_ptr<Crew> crew_;  // Null until the first pass with rows.
  int64_t pass_;                // The next one to learn.
  int64_t passes_learnt_ = 0;
  bool has_unsaved_work_ = false;
  // Of the last pass with rows.
  MetricValues before_;
  MetricValues after_;  // Empty unless the gate needs them.
  std::optional<double> published_auc_;
  TrainReport report_;
};

}  // namespace

TrainReport train_online(Context& context, const TrainJob& job, const OnlinePlan& plan,
                         const TrainOptions& options) {
  if (job.runner_hook || options.observer != nullptr) {
    fail("online training has no epochs for a runner's hook or a callback to follow");
  }
  if (job.checkpoints.folder.empty()) fail("online training needs {}", job.checkpoints.key);
  const Stopwatch stopwatch;
  TrainReport report = OnlineRun(context, job, plan, options).run();
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace scull
