// The commands `submit` and `job`.

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/job/load.h"
#include "scull/job/shell_command.h"
#include "scull/submit/node.h"
#include "scull/submit/target.h"

namespace scull::cli {
namespace {

std::unique_ptr<submit::Target> target_of(const Submission& job) {
  return job.cluster == Submission::Cluster::kMpi ? submit::make_mpi_target(job)
                                                  : submit::make_kubernetes_target(job);
}

void print_status(const Arguments& arguments, const Submission& job,
                  const submit::JobStatus& status) {
  const std::string label = submit::label_of(job.job_name);
  if (arguments.json)
    return print_json({{"job", label}, {"state", status.state}, {"details", status.details}});
  print_text(fmt::format("{}: {}\n", label, status.state));
  for (const std::string& line : status.details) print_text("  " + line + "\n");
}

/// Ctrl-C stops the job. Only a log that is one file can be followed.
submit::JobStatus await_job(submit::Target& target, bool follows_log) {
  static std::atomic<bool> has_signal;
  for (const int number : {SIGINT, SIGTERM})
    (void)std::signal(number, [](int) { has_signal = true; });
  size_t shown = 0;
  while (true) {
    if (has_signal) target.stop();
    submit::JobStatus status = target.status();
    if (follows_log) {
      const std::string log = target.logs();
      if (log.size() > shown) (void)std::fwrite(&log[shown], 1, log.size() - shown, stderr);
      shown = log.size();
    }
    if (status.state == "absent") status = {"stopped", {}, kWorthRetrying};
    if (status.state != "running") return status;
    std::this_thread::sleep_for(std::chrono::milliseconds(follows_log ? 250 : 2000));
  }
}

}  // namespace

void submit_job(const Arguments& arguments) {
  if (arguments.fresh || arguments.warm_start) {
    fail("--fresh and --warm-start do not reach a submitted job. Put them into submit.start_cmd");
  }
  FileSystem& disk = local_file_system();
  const Submission job = read_submission(disk, arguments.backend);
  for (const std::string& note : job.notes) log::warn("{}", note);
  submit::Package package = submit::make_package(job, arguments.config, arguments.overrides);
  const ClusterRequest asked = load_cluster(disk, {arguments.config, arguments.overrides});
  if (!asked.trains)
    fail("{}: no runner of its mode trains, so there is nothing to submit", arguments.config);
  if (!asked.spec.obstacle.empty()) throw InputError(asked.spec.obstacle);
  const std::unique_ptr<submit::Target> target = target_of(job);
  if (arguments.is_dry_run) {
    const std::string text = target->describe(std::move(package), asked.spec);
    const bool is_json = job.cluster == Submission::Cluster::kKubernetes;
    return arguments.json && !is_json ? print_json({{"commands", text}}) : print_text(text);
  }
  target->start(std::move(package), asked.spec);
  if (!arguments.waits && !target->must_be_awaited()) {
    log::info("submitted. See `scull job status -b {}`, and likewise logs and stop",
              shell_quote(arguments.backend));
    return print_status(arguments, job, {"running"});
  }
  const submit::JobStatus status = await_job(*target, job.cluster == Submission::Cluster::kMpi);
  print_status(arguments, job, status);
  if (status.exit_status == kWrongInput) fail("the job has failed for its config or its data");
  if (status.exit_status == kWorthRetrying) fail<TransientError>("the job has {}", status.state);
  if (status.exit_status != 0) fail<Error>("the job has {}", status.state);
}

void control_job(const Arguments& arguments, const std::string& verb) {
  const Submission job = read_submission(local_file_system(), arguments.backend);
  const std::unique_ptr<submit::Target> target = target_of(job);
  submit::JobStatus status = target->status();
  if (status.state == "absent")
    fail("there is no job {}. It has not been submitted from here, or has been removed",
         quote(job.job_name));
  if (verb == "logs")
    return arguments.json ? print_json({{"logs", target->logs()}}) : print_text(target->logs());
  if (verb == "stop") {
    target->stop();
    status = target->status();
    if (status.state == "absent") status = {"stopped"};
  }
  print_status(arguments, job, status);
}

int job_node(const std::string& step, std::optional<int> only_rank) {
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  if (only_rank && rank != nullptr && parse_integer(rank) != *only_rank) return 0;
  return submit::do_node_step(step);
}

}  // namespace scull::cli
