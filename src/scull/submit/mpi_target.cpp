// A job under MPI has a supervisor on the machine that submitted it: a process of its own, which
// holds the lock in the job's folder, calls mpirun for each step, and leaves the state and the log
// there.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/output_file.h"
#include "scull/base/text.h"
#include "scull/dist/token.h"
#include "scull/job/shell_command.h"
#include "scull/process/scratch_folder.h"
#include "scull/submit/target.h"

namespace scull::submit {
namespace {

bool is_in_slurm() { return std::getenv("SLURM_JOB_ID") != nullptr; }

std::vector<std::string> listed_hosts(const Submission& job) {
  std::vector<std::string> hosts = job.hosts;
  if (job.host_file.empty()) return hosts;
  if (!hosts.empty()) fail("{}: give submit.hosts or submit.hostfile, not both", job.path);
  const std::string text = local_file_system().read_all(job.host_file);
  for (std::string_view line : split(text, '\n')) {
    line = trim(line.substr(0, line.find('#')));
    if (!line.empty()) hosts.emplace_back(line.substr(0, line.find_first_of(" \t")));
  }
  return hosts;
}

/// The first `nodes` of them. None if Slurm knows them.
std::vector<std::string> hosts_of(const Submission& job) {
  std::vector<std::string> hosts;
  for (const std::string& host : listed_hosts(job)) {
    // Open MPI hands it to ssh.
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == '@';
    };
    if (host.empty() || host.starts_with('-') || !std::ranges::all_of(host, is_plain)) {
      fail("{}: {} is no name of a host", job.host_file.empty() ? job.path : job.host_file,
           quote(host));
    }
    if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
  }
  if (hosts.empty() && is_in_slurm()) {
    const char* granted = std::getenv("SLURM_JOB_NUM_NODES");
    if (granted == nullptr || parse_integer(granted).value_or(0) >= job.nodes) return hosts;
    fail("{}: submit.nodes is {}, and Slurm has granted {}", job.path, job.nodes, quote(granted));
  }
  if (hosts.empty() && job.nodes == 1) return {"localhost"};
  if (std::ssize(hosts) < job.nodes) {
    fail(
        "{}: submit.nodes is {}, and {} hosts are known. Name them in submit.hostfile or "
        "submit.hosts, or submit from within a Slurm allocation",
        job.path, job.nodes, hosts.size());
  }
  hosts.resize(job.nodes);
  return hosts;
}

/// Gives bytes to mpirun's standard input, through a pipe that holds few of them. Whatever Open MPI
/// 5.0.7 reads in larger pieces, as it would from a file, never reaches another machine.
class Trickle {
 public:
  /// The bytes must outlive it.
  explicit Trickle(std::string_view bytes) : ends_(make_pipe()) {
    if (fcntl(ends_.second.number(), F_SETPIPE_SZ, kPieceBytes) < 0)
      fail<Error>("cannot size a pipe: {}", std::generic_category().message(errno));
    writer_ = std::jthread([this, bytes](const std::stop_token& stop) { write(bytes, stop); });
  }

  int input() const { return ends_.first.number(); }

 private:
  static constexpr int kPieceBytes = 4096;

  /// A pipe takes such a piece whole or not at all.
  void write(std::string_view rest, const std::stop_token& stop) {
    while (!rest.empty() && !stop.stop_requested()) {
      const std::string_view piece = rest.substr(0, kPieceBytes);
      if (ends_.second.write_all(piece, 0.1) == Descriptor::Written::kAll)
        rest.remove_prefix(piece.size());
    }
    ends_.second.close();
  }

  std::pair<Descriptor, Descriptor> ends_;
  std::jthread writer_;
};

/// The calls of mpirun that make up one job.
class MpiSteps {
 public:
  MpiSteps(const Submission& job, const ClusterSpec& spec, Package package,
           const std::string& folder)
      : job_(job),
        hosts_(hosts_of(job)),
        package_(std::move(package)),
        max_restarts_(spec.max_restarts) {
    if (spec.mode != ClusterSpec::Mode::kCollective)
      servers_ = spec.has_server_count ? spec.servers : job.nodes;
    leave_out_secrets();
    Recipe& recipe = package_.recipe;
    recipe.work_folder = folder;
    if (servers_ > 0) recipe.environment["SCULL_SERVER_NUM"] = std::to_string(servers_);
    environment_ = {{kRecipeVariable, recipe.text()}, {"SCULL_SUBMISSION", dist::make_token()}};
    if (!job.fs_ugi.empty()) environment_["SCULL_FS_UGI"] = job.fs_ugi;
  }

  std::string describe() const {
    std::string text = fmt::format("export {}={}\n", kRecipeVariable,
                                   shell_quote(environment_.at(kRecipeVariable)));
    for (const char* step : {"stage", "run", "collect"}) {
      std::vector<std::string> words = arguments(step);
      std::ranges::transform(words, words.begin(), [](const std::string& word) {
        return word.find_first_not_of(
                   "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./,") ==
                       std::string::npos
                   ? word
                   : shell_quote(word);
      });
      text += join(words, " ") + "\n";
    }
    return text;
  }

  /// Returns the job's exit status.
  int carry_out(const std::function<bool()>& must_stop) const {
    if (const int status = stage(must_stop); status != 0) return status;
    int status = 0;
    for (int64_t restarts = 0;; ++restarts) {
      status = call({arguments("run"), environment_}, must_stop, SIGUSR1);
      if (status <= 2 || must_stop() || restarts == max_restarts_) break;
      log::warn("the job has ended with status {}, and is started again", status);
    }
    const int collected = job_.output.empty()
                              ? 0
                              : call({arguments("collect"), environment_}, [] { return false; }, 0);
    return status > kWrongInput ? kWorthRetrying : status != 0 ? status : collected;
  }

 private:
  /// Here there is no Secret to keep them in. The config is the user's own.
  void leave_out_secrets() {
    for (size_t index = package_.files.size(); --index > 0;) {
      if (!package_.files[index].holds_secrets) continue;
      log::warn("{} holds credentials, and is not sent", quote(package_.files[index].name));
      package_.files.erase(package_.files.begin() + index);
      package_.recipe.files.erase(package_.recipe.files.begin() + index);
    }
  }

  /// Ranks go round the machines, so each has a worker, and the servers are spread evenly.
  std::vector<std::string> arguments(const std::string& step) const {
    std::vector<std::string> words{"mpirun"};
    if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
    if (!hosts_.empty()) words.insert(words.end(), {"--host", join(hosts_, ",")});
    const int64_t ranks = step == "run" ? servers_ + job_.nodes : job_.nodes;
    words.insert(words.end(),
                 {"-n", std::to_string(ranks), "--map-by", "node", "--oversubscribe", "--bind-to",
                  "none", "--stdin", step == "stage" ? "all" : "none", "--wdir", "/"});
    if (step == "stage") words.insert(words.end(), {"-x", kInputVariable});
    for (const auto& variable : environment_) words.insert(words.end(), {"-x", variable.first});
    words.insert(words.end(), {canonical_path("/proc/self/exe"), "job", "node", step});
    // Only worker 0 has saved anything.
    if (step == "collect")
      words.insert(words.end(), {"--rank", std::to_string(servers_ % job_.nodes)});
    return words;
  }

  int stage(const std::function<bool()>& must_stop) const {
    nlohmann::json sent;
    for (const StagedFile& file : package_.files)
      sent[file.key] = nlohmann::json::binary({file.bytes.begin(), file.bytes.end()});
    std::string bytes;
    nlohmann::json::to_cbor(sent, bytes);
    const ScratchFolder scratch;
    const std::string path = join_path(scratch.path(), "files");
    local_file_system().write_all(path, bytes);
    const Trickle trickle(bytes);
    std::map<std::string, std::string> environment = environment_;
    environment[kInputVariable] = own_machine() + path;
    return call({arguments("stage"), environment, {{STDIN_FILENO, trickle.input()}}}, must_stop,
                SIGTERM);
  }

  /// mpirun passes SIGUSR1 on to its ranks. At SIGTERM it kills them within a second.
  static int call(const Subprocess::Options& options, const std::function<bool()>& must_stop,
                  int stop_signal) {
    Subprocess mpirun(options);
    for (bool is_told = false;;) {
      if (const std::optional<Ending> ending = mpirun.wait(0.1))
        return ending->signal != 0 ? kWorthRetrying : ending->status;
      if (must_stop() && !std::exchange(is_told, true)) mpirun.send_signal(stop_signal);
    }
  }

  const Submission& job_;
  std::vector<std::string> hosts_;
  Package package_;
  int64_t max_restarts_;
  int64_t servers_ = 0;
  std::map<std::string, std::string> environment_;
};

class MpiTarget final : public Target {
 public:
  explicit MpiTarget(const Submission& job)
      : job_(job),
        folder_(canonical_path(job.work_folder.empty()
                                   ? join_path("scull-jobs", label_of(job.job_name))
                                   : job.work_folder)) {
    if (folder_ == canonical_path("."))
      fail("{}: submit.work_dir must not be the folder that the job is submitted from", job.path);
  }

  std::string describe(Package package, const ClusterSpec& spec) override {
    return MpiSteps(job_, spec, std::move(package), folder_).describe();
  }

  void start(Package package, const ClusterSpec& spec) override {
    const MpiSteps steps(job_, spec, std::move(package), folder_);
    Subprocess(
        {{"mpirun", "--version"}, {}, {{STDOUT_FILENO, open_own("/dev/null", O_WRONLY).number()}}})
        .wait(10);
    disk_.make_folder(own(""));
    const Descriptor lock = open_own(own("lock"), O_RDWR | O_CREAT);
    if (flock(lock.number(), LOCK_EX | LOCK_NB) != 0) {
      fail(
          "the job {} is running. Stop it with `scull job stop`, or choose another submit.job_name",
          quote(job_.job_name));
    }
    for (const char* name : {"ending", "stop"}) {
      if (disk_.info(own(name))) disk_.remove(own(name));
    }
    const Descriptor log = open_own(own("log"), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    const Descriptor nothing = open_own("/dev/null", O_RDONLY);
    const pid_t child = fork();
    if (child < 0) fail<TransientError>("cannot start a process to watch the job");
    if (child > 0) return;
    setsid();
    dup2(nothing.number(), STDIN_FILENO);
    dup2(log.number(), STDOUT_FILENO);
    dup2(log.number(), STDERR_FILENO);
    supervise(steps);
    _exit(0);
  }

  bool must_be_awaited() const override { return is_in_slurm(); }

  JobStatus status() override {
    if (!disk_.info(own("lock"))) return {"absent"};
    const std::vector<std::string> details{"its folder is " + folder_};
    if (is_running()) return {"running", details};
    if (!disk_.info(own("ending")))
      return {"failed", {details[0], "its supervisor was killed"}, kWorthRetrying};
    const auto status = static_cast<int>(parse_integer(disk_.read_all(own("ending"))).value_or(1));
    if (status == 0) return {"succeeded", details};
    if (disk_.info(own("stop"))) return {"stopped", details, kWorthRetrying};
    return {"failed", {details[0], fmt::format("it exited with status {}", status)}, status};
  }

  std::string logs() override { return disk_.info(own("log")) ? disk_.read_all(own("log")) : ""; }

  void stop() override {
    if (!is_running()) return;
    disk_.write_all(own("stop"), "");
    while (is_running()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }

 private:
  std::string own(std::string_view name) const {
    return join_path(join_path(folder_, ".scull-job"), name);
  }

  static Descriptor open_own(const std::string& path, int mode) {
    const int number = open(path.c_str(), mode | O_CLOEXEC, 0600);
    if (number < 0) fail("cannot open {}: {}", path, std::generic_category().message(errno));
    return Descriptor(number);
  }

  bool is_running() const {
    return disk_.info(own("lock")) &&
           flock(open_own(own("lock"), O_RDONLY).number(), LOCK_SH | LOCK_NB) != 0;
  }

  void supervise(const MpiSteps& steps) const {
    static std::atomic<bool> has_signal;
    (void)std::signal(SIGTERM, [](int) { has_signal = true; });
    try {
      const int status = steps.carry_out([&] { return has_signal || disk_.info(own("stop")); });
      OutputFile ending(disk_, own("ending"));
      ending.write(std::to_string(status));
      ending.commit();
    } catch (const std::exception& error) {
      log::write("ERROR", error.what());
    }
  }

  const Submission& job_;
  std::string folder_;
  FileSystem& disk_ = local_file_system();
};

}  // namespace

std::unique_ptr<Target> make_mpi_target(const Submission& job) {
  return std::make_unique<MpiTarget>(job);
}

}  // namespace scull::submit
