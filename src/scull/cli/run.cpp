#include <atomic>
#include <csignal>

#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/engine/infer.h"
#include "scull/engine/train.h"
#include "scull/job/dialect2.h"

namespace scull::cli {
namespace {

std::atomic<bool> stop_requested;

/// While it lives, the first Ctrl-C or SIGTERM asks training to save and stop. A second one kills.
class StopOnSignal {
 public:
  StopOnSignal() {
    struct sigaction action{};
    action.sa_handler = [](int number) {
      if (!stop_requested.exchange(true)) return;
      (void)std::signal(number, SIG_DFL);
      (void)std::raise(number);
    };
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, &interrupt_);
    sigaction(SIGTERM, &action, &terminate_);
  }
  ~StopOnSignal() {
    sigaction(SIGINT, &interrupt_, nullptr);
    sigaction(SIGTERM, &terminate_, nullptr);
  }
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;

 private:
  struct sigaction interrupt_{};
  struct sigaction terminate_{};
};

}  // namespace

void run(const Arguments& arguments, bool with_training, bool with_inference) {
  FileSystem& file_system = local_file_system();
  Job job =
      load_job(file_system, {arguments.config, arguments.overrides, with_training, with_inference});
  if (job.train && arguments.warm_start) job.train->supervision.warm_start = arguments.warm_start;
  // An empty test folder should not come to light only after hours of training.
  if (job.train && job.infer) find_data_files(file_system, job.infer->data.path);
  Context context(file_system, job.runtime);

  Report overall;
  Json parts = Json::object();
  if (job.train) {
    const StopOnSignal signals;
    const TrainReport report = train(context, *job.train, {arguments.fresh, &stop_requested});
    overall = static_cast<const Report&>(report);
    parts = outcome_to_json(report);
    parts["train"] = to_json(report);
    if (!arguments.json) {
      print_text(to_text("trained on", report, report.is_validated ? "validation: " : ""));
    }
  }
  if (job.infer) {
    if (stop_requested)
      fail<TransientError>("stopped on request, with training finished in {}", overall.model);
    for (const Report& report :
         infer(context, *job.infer, job.train ? parts["train"]["model"] : "")) {
      parts["infer"].push_back(to_json(report));
      if (!arguments.json) print_text(to_text("scored", report));
      if (!job.train) overall = report;
      overall.model = report.model;
      overall.metrics = report.metrics;
      overall.segments = report.segments;
    }
  }
  if (!arguments.json) return;
  Json result = to_json(overall);
  result.update(parts);
  print_json(result);
}

}  // namespace scull::cli
