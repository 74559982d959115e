#include <atomic>
#include <csignal>
#include <map>

#include "scull/base/environment.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/dist/launcher.h"
#include "scull/dist/member.h"
#include "scull/engine/hooks.h"
#include "scull/engine/infer.h"
#include "scull/engine/train.h"
#include "scull/job/cluster_config.h"
#include "scull/job/load.h"
#include "scull/remote/any_file_system.h"

namespace scull::cli {
namespace {

/// Another process of a cluster may ask for that too.
std::atomic<bool> stop_requested;
std::atomic<bool> has_had_signal;

/// While it lives, the first Ctrl-C or SIGTERM asks training to save and stop. A second one kills.
/// SIGUSR1 only ever asks.
class StopOnSignal {
 public:
  StopOnSignal() {
    struct sigaction action{};
    action.sa_handler = [](int number) {
      stop_requested = true;
      if (number == SIGUSR1 || !has_had_signal.exchange(true)) return;
      (void)std::signal(number, SIG_DFL);
      (void)std::raise(number);
    };
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, &interrupt_);
    sigaction(SIGTERM, &action, &terminate_);
    sigaction(SIGUSR1, &action, &request_);
  }
  ~StopOnSignal() {
    sigaction(SIGINT, &interrupt_, nullptr);
    sigaction(SIGTERM, &terminate_, nullptr);
    sigaction(SIGUSR1, &request_, nullptr);
  }
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;

 private:
  struct sigaction interrupt_{};
  struct sigaction terminate_{};
  struct sigaction request_{};
};

/// Prints each job's result as it comes, or collects them all for JSON.
class Results {
 public:
  explicit Results(bool as_json) : as_json_(as_json) {}

  void add_training(const Job& job, const TrainReport& report) {
    if (!has_trained_) overall_ = {};
    has_trained_ = true;
    overall_.rows += report.rows;
    overall_.rows_rejected += report.rows_rejected;
    overall_.seconds += report.seconds;
    outcome_ = outcome_to_json(report);
    parts_["train"] = add(job, "train", report);
    if (!as_json_)
      print_text(to_text("trained on", report, report.is_validated ? "validation: " : ""));
  }

  void add_cluster(const Json& summary) {
    outcome_["cluster"] = summary;
    if (as_json_) return;
    std::vector<std::string> rows;
    for (const Json& worker : summary["workers"]) rows.push_back(worker["rows"].dump());
    std::string text = fmt::format("  {}, with {} servers and {} rewinds; rows by worker: {}",
                                   summary["mode"].get<std::string>(), summary["servers"].size(),
                                   summary["rewinds"].dump(), join(rows));
    if (const auto staleness = summary.find("staleness"); staleness != summary.end()) {
      text +=
          fmt::format("; staleness {:.1f}, at most {} of {}", (*staleness)["mean"].get<double>(),
                      (*staleness)["most"].dump(), (*staleness)["bound"].dump());
    }
    print_text(text + "\n");
  }

  void add_scoring(const Job& job, const InferJob& infer, const Report& report) {
    if (!has_trained_) overall_ = report;
    const std::string& phase = infer.data.log.phase;
    Json part = add(job, "infer", report, phase);
    parts_["infer"].push_back(std::move(part));
    if (!as_json_)
      print_text(
          to_text("scored", report, phase.empty() ? "" : fmt::format("phase {}: ", quote(phase))));
  }

  void finish() const {
    if (!as_json_) return;
    Json result = to_json(overall_);
    result.update(outcome_);
    result.update(parts_);
    print_json(result);
  }

 private:
  Json add(const Job& job, std::string_view kind, const Report& report,
           const std::string& phase = "") {
    overall_.model = report.model;
    overall_.metrics = report.metrics;
    overall_.segments = report.segments;
    Json part = to_json(report);
    if (job.name.empty()) return part;
    part["runner"] = job.name;
    part["class"] = kind;
    if (!phase.empty()) part["phase"] = phase;
    parts_["runners"].push_back(part);
    return part;
  }

  bool as_json_;
  bool has_trained_ = false;
  Report overall_;
  Json outcome_ = Json::object();  // Of the last training.
  Json parts_ = Json::object();
};

/// An empty test folder should not come to light only after hours of training.
void check_files_exist(FileSystem& file_system, const std::vector<Job>& jobs) {
  for (const Job& job : jobs) {
    for (int64_t phase = 0; job.train && !job.train->online && phase < job.train->phase_count();
         ++phase) {
      job.train->phase(phase).files(file_system);
    }
    if (job.infer) job.infer->data.files(file_system);
  }
}

/// This process's part in a cluster.
struct ClusterRole {
  dist::Chief& chief;
  const ClusterSpec& spec;

  /// Where some runner asks for a cluster, the others train in this process alone.
  bool trains(const Job& job) const {
    const auto asks = [](const ClusterSpec& one) {
      return one.start != ClusterSpec::Start::kIfLaunched;
    };
    return job.train && (asks(job.cluster) || !asks(spec));
  }
};

/// So that a runner that lacks its GPU fails before an earlier one has trained.
void check_later_gpus(FileSystem& file_system, const std::vector<Job>& jobs) {
  for (size_t later = 1; later < jobs.size(); ++later) {
    if (jobs[later].runtime.gpu.wish != GpuRequest::Wish::kRequired) continue;
    const Context trial(file_system, jobs[later].runtime);
  }
}

void run_jobs(const Arguments& arguments, std::vector<Job>& jobs, const ClusterRole* cluster) {
  FileSystem& file_system = any_file_system();
  check_files_exist(file_system, jobs);
  check_later_gpus(file_system, jobs);
  const auto is_on_cluster = [&](const Job& job) {
    return cluster != nullptr && cluster->trains(job);
  };
  Results results(arguments.json);
  std::map<std::string, std::string> just_trained;  // The folder, by the model's name.
  for (size_t index = 0; index < jobs.size(); ++index) {
    Job& job = jobs[index];
    Context context(file_system, is_on_cluster(job) ? job.runtime.of_worker(0) : job.runtime);
    std::optional<TrainReport> trained;
    if (job.train) {
      if (arguments.warm_start) job.train->supervision.warm_start = arguments.warm_start;
      const StopOnSignal signals;
      const TrainOptions options{arguments.fresh, &stop_requested};
      Json summary;
      trained = is_on_cluster(job) ? cluster->chief.train(context, static_cast<int>(index),
                                                          *job.train, options, summary)
                                   : train(context, *job.train, options);
      just_trained[job.train->model.name] = trained->model;
      results.add_training(job, *trained);
      if (is_on_cluster(job)) results.add_cluster(summary);
    }
    if (cluster != nullptr &&
        std::ranges::none_of(std::span(jobs).subspan(index + 1), is_on_cluster)) {
      cluster->chief.dismiss();
    }
    if (stop_requested && (job.infer || &job != &jobs.back())) {
      fail<TransientError>(
          "stopped on request, with this training finished. The same command{} goes on",
          arguments.fresh ? " without --fresh" : "");
    }
    std::vector<Report> scored;
    if (job.infer) {
      scored = infer(context, *job.infer, just_trained[job.infer->model_settings.at("model")]);
      for (const Report& report : scored) results.add_scoring(job, *job.infer, report);
    }
    run_terminal_hook(job, trained, scored);
  }
  results.finish();
}

/// What has learnt nothing must not pass for a trained model.
void keep_nothing(std::vector<Job>& jobs) {
  log::warn("FLAGS_communicator_fake_rpc is 1, so nothing is learnt, saved or scored");
  std::erase_if(jobs, [](const Job& job) { return !job.train; });
  for (Job& job : jobs) {
    job.infer.reset();
    if (!job.train) continue;
    job.train->checkpoints.folder.clear();
    job.train->step_snapshots = job.train->inference_snapshots = {};
  }
}

void run_in_cluster(const Arguments& arguments, const JobRequest& request,
                    const ClusterRequest& asked, dist::Placement placement) {
  FileSystem& file_system = any_file_system();
  const Communication flags = read_communication(file_system, arguments.backend);
  if (asked.threads > 0) placement.threads = asked.threads;
  const auto load = [&, threads = placement.threads] {
    std::vector<Job> jobs = load_jobs(file_system, request);
    for (Job& job : jobs) {
      if (job.runtime.takes_all_cores) job.runtime.threads = threads;
      if (!job.train || job.cluster.start == ClusterSpec::Start::kIfLaunched) continue;
      if (std::tie(job.cluster.mode, job.cluster.workers, job.cluster.servers) !=
          std::tie(asked.spec.mode, asked.spec.workers, asked.spec.servers)) {
        fail("the runner {} asks for another cluster than an earlier one. Run it by itself",
             quote(job.name));
      }
    }
    if (flags.is_fake) keep_nothing(jobs);
    return jobs;
  };
  const auto lead = [&](std::vector<Job>& jobs, dist::Chief& chief) {
    const ClusterRole role{chief, asked.spec};
    run_jobs(arguments, jobs, &role);
  };
  // The chief heeds signals only while it trains, as one process does.
  std::optional<StopOnSignal> signals;
  if (!placement.is_chief()) signals.emplace();
  dist::take_part(std::move(placement), asked.spec, flags,
                  {file_system, load, lead, stop_requested});
}

/// Such a job of one process has neither role variables nor other ranks.
bool is_submitted_job() { return environment_value("PADDLE_PADDLEREC_ROLE") == "WORKER"; }

}  // namespace

void run(const Arguments& arguments, bool with_training, bool with_inference) {
  FileSystem& file_system = any_file_system();
  const JobRequest request =
      with_config_text(file_system, {arguments.config, arguments.overrides, with_training,
                                     with_inference, /*is_trial=*/false, dist::launched_config()});
  const ClusterRequest asked =
      with_training ? load_cluster(file_system, request) : ClusterRequest();
  if (!asked.trains) {
    if (dist::is_bystander()) return log::info("nothing is trained, and worker 0 scores alone");
  } else if (std::optional<dist::Placement> placement = dist::take_placement(asked.spec)) {
    return run_in_cluster(arguments, request, asked, std::move(*placement));
  } else if (asked.spec.start == ClusterSpec::Start::kSubmitted && !is_submitted_job()) {
    if (!arguments.backend.empty()) return submit_job(arguments);
    fail(
        "the class cluster_train needs a cluster. Submit it with -b backend.yaml, start it with "
        "mpirun or with role variables, or use local_cluster_train");
  } else if (asked.spec.start == ClusterSpec::Start::kLocally) {
    read_communication(file_system, arguments.backend);
    const StopOnSignal signals;
    return print_text(dist::launch_locally(asked.spec, arguments.words,
                                           request.config_text.value_or(""), stop_requested));
  }
  if (asked.spec.workers > 1)
    log::warn("runner.worker_num has no effect unless the class is local_cluster_train");
  if (!arguments.backend.empty()) {
    read_communication(file_system, arguments.backend);
    log::warn("-b has no effect on training in one process");
  }
  std::vector<Job> jobs = load_jobs(file_system, request);
  run_jobs(arguments, jobs, nullptr);
}

}  // namespace scull::cli
