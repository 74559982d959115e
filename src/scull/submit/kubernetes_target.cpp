#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/process/subprocess.h"
#include "scull/submit/manifests.h"
#include "scull/submit/target.h"

namespace scull::submit {
namespace {

using nlohmann::ordered_json;

/// `condition` is of a Job or an MPIJob.
bool has_condition(const ordered_json& job, std::string_view condition) {
  const ordered_json conditions =
      job.value("status", ordered_json::object()).value("conditions", ordered_json::array());
  return std::ranges::any_of(conditions, [&](const ordered_json& one) {
    return one.value("type", "") == condition && one.value("status", "") == "True";
  });
}

std::string state_of(const ordered_json& job) {
  if (has_condition(job, "Failed")) return "failed";
  return has_condition(job, "Complete") || has_condition(job, "Succeeded") ? "succeeded"
                                                                           : "running";
}

std::string name_of(const ordered_json& object) { return object.at("metadata").at("name"); }

/// Such as `Pending (ImagePullBackOff)`.
std::string phase_of(const ordered_json& pod) {
  const auto text_at = [&](const char* path) {
    return pod.value(ordered_json::json_pointer(path), "");
  };
  std::string reason = text_at("/status/containerStatuses/0/state/waiting/reason");
  if (reason.empty() && text_at("/status/phase") == "Pending")
    reason = text_at("/status/conditions/0/reason");
  return text_at("/status/phase") + (reason.empty() ? "" : " (" + reason + ")");
}

ordered_json list_of(const std::vector<ordered_json>& objects) {
  return {{"apiVersion", "v1"}, {"kind", "List"}, {"items", objects}};
}

class KubernetesTarget final : public Target {
 public:
  explicit KubernetesTarget(const Submission& job)
      : job_(job), selector_(fmt::format("--selector={}={}", kJobLabel, label_of(job.job_name))) {}

  std::string describe(Package package, const ClusterSpec& spec) override {
    std::vector<ordered_json> objects =
        make_manifests(job_, spec, std::move(package), /*with_secrets=*/false);
    if (const ordered_json priority = priority_class(job_); !priority.is_null())
      objects.insert(objects.begin(), priority);
    return list_of(objects).dump(2) + "\n";
  }

  void start(Package package, const ClusterSpec& spec) override {
    const JobStatus earlier = status();
    if (earlier.state == "running") {
      fail(
          "the job {} is running. Stop it with `scull job stop`, or choose another submit.job_name",
          quote(job_.job_name));
    }
    if (spec.mode == ClusterSpec::Mode::kCollective && !has_mpi_operator()) {
      fail(
          "a collective job needs Kubeflow's MPI operator, and this cluster has no kind MPIJob. "
          "Install that, or use the mode sync");
    }
    Submission granted = job_;
    if (!provide_priority_class()) granted.priority = "normal";
    const std::string objects =
        list_of(make_manifests(granted, spec, std::move(package), /*with_secrets=*/true)).dump();
    if (earlier.state != "absent") stop();
    const std::vector<std::string> apply{"apply", "--server-side", "--validate=strict",
                                         "--filename=-"};
    // Half a job must not start.
    std::vector<std::string> trial = apply;
    trial.emplace_back("--dry-run=server");
    checked(trial, objects);
    checked(apply, objects);
  }

  JobStatus status() override {
    JobStatus status{"absent"};
    std::vector<std::string> states;
    bool have_workers_succeeded = false;
    for (const ordered_json& job : get(job_kinds())) {
      states.push_back(state_of(job));
      if (name_of(job).ends_with("-worker")) have_workers_succeeded = states.back() == "succeeded";
      status.details.push_back(
          fmt::format("{} {}: {}", job.value("kind", ""), name_of(job), states.back()));
    }
    for (const char* state : {"succeeded", "running", "failed"}) {
      if (std::ranges::count(states, state) > 0) status.state = state;
    }
    // A server that is restarted as the job ends waits for the others in vain.
    if (have_workers_succeeded) status.state = "succeeded";
    if (status.state == "failed") status.exit_status = 1;
    for (const ordered_json& pod : get("pods"))
      status.details.push_back(fmt::format("Pod {}: {}", name_of(pod), phase_of(pod)));
    return status;
  }

  std::string logs() override {
    std::string text;
    for (const ordered_json& pod : get("pods")) {
      const Answer answer = kubectl({"logs", name_of(pod)});
      text += fmt::format("==> {} <==\n{}{}", name_of(pod), answer.output, answer.errors);
    }
    return text;
  }

  void stop() override {
    // The pods may need the Secret and the Service until they have saved.
    checked({"delete", job_kinds(), selector_, "--cascade=foreground"});
    checked({"delete", "services,configmaps,secrets", selector_});
  }

 private:
  struct Answer {
    bool is_success = false;
    std::string output;
    std::string errors;
  };

  static std::string read_to_end(const Descriptor& from) {
    constexpr double kMostSeconds = 3600;
    std::string text;
    std::array<char, 1 << 14> piece{};
    while (const size_t count = from.read_some(piece, kMostSeconds).value_or(0))
      text.append(piece.data(), count);
    return text;
  }

  /// Objects go by a pipe, so that no secret reaches a disk.
  Answer kubectl(std::vector<std::string> arguments, const std::string& input = "") const {
    arguments.insert(arguments.begin(), "kubectl");
    if (!job_.group.empty()) arguments.push_back("--namespace=" + job_.group);
    auto in = make_pipe();
    auto out = make_pipe();
    auto errors = make_pipe();
    Subprocess program({arguments,
                        {},
                        {{STDIN_FILENO, in.first.number()},
                         {STDOUT_FILENO, out.second.number()},
                         {STDERR_FILENO, errors.second.number()}}});
    for (Descriptor* theirs : {&in.first, &out.second, &errors.second}) theirs->close();
    Answer answer;
    std::jthread listener([&] { answer.errors = read_to_end(errors.first); });
    in.second.write_all(input, 60);
    in.second.close();
    answer.output = read_to_end(out.first);
    listener.join();
    answer.is_success = program.wait(60).value_or(Ending{1}).is_success();
    for (const std::string& secret : job_.secrets) {
      for (size_t at = 0; (at = answer.errors.find(secret, at)) != std::string::npos; at += 3)
        answer.errors.replace(at, secret.size(), "***");
    }
    return answer;
  }

  std::string checked(const std::vector<std::string>& arguments,
                      const std::string& input = "") const {
    Answer answer = kubectl(arguments, input);
    if (answer.is_success) return std::move(answer.output);
    const std::string message =
        fmt::format("kubectl {} has failed: {}", arguments[0], trim(answer.errors));
    for (const char* passing :
         {"connect", "imeout", "Unavailable", "TooManyRequests", "InternalError"}) {
      if (answer.errors.find(passing) != std::string::npos) throw TransientError(message);
    }
    throw InputError(message);
  }

  ordered_json get(const std::string& kinds) const {
    return ordered_json::parse(checked({"get", kinds, selector_, "--output=json"})).at("items");
  }

  bool has_mpi_operator() {
    if (!has_mpi_operator_) {
      has_mpi_operator_ = kubectl({"api-resources", "--api-group=kubeflow.org", "--output=name"})
                              .output.find("mpijobs.") != std::string::npos;
    }
    return *has_mpi_operator_;
  }

  std::string job_kinds() {
    return has_mpi_operator() ? "jobs.batch,mpijobs.kubeflow.org" : "jobs.batch";
  }

  /// An administrator's class of that name is left as it is.
  bool provide_priority_class() const {
    const ordered_json wanted = priority_class(job_);
    if (wanted.is_null() || kubectl({"get", "priorityclass", name_of(wanted)}).is_success)
      return true;
    const Answer answer = kubectl({"create", "--filename=-"}, wanted.dump());
    if (answer.is_success) return true;
    log::warn("the job gets the normal priority, for want of the PriorityClass {}: {}",
              name_of(wanted), trim(answer.errors));
    return false;
  }

  const Submission& job_;
  std::string selector_;
  std::optional<bool> has_mpi_operator_;
};

}  // namespace

std::unique_ptr<Target> make_kubernetes_target(const Submission& job) {
  return std::make_unique<KubernetesTarget>(job);
}

}  // namespace scull::submit
