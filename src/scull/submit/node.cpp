#include "scull/submit/node.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <thread>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/output_file.h"
#include "scull/base/text.h"
#include "scull/checkpoint/day_folders.h"
#include "scull/checkpoint/run_folder.h"
#include "scull/data/files.h"
#include "scull/process/subprocess.h"
#include "scull/remote/any_file_system.h"
#include "scull/submit/package.h"

namespace scull::submit {
namespace {

std::atomic<bool> is_asked_to_stop;

void copy_file(const std::string& from, const std::string& to) {
  FileSystem& files = any_file_system();
  const std::unique_ptr<ReadableFile> source = files.open(from);
  OutputFile target(files, to);
  std::string piece(1 << 20, '\0');
  while (const size_t count = source->read(piece))
    target.write(std::string_view(piece).substr(0, count));
  target.commit();
}

using IsWanted = std::function<bool(const std::string& from, const std::string& to)>;

/// A saved model's manifest and a run's mark go last, since they say that it is whole.
void copy_tree(const std::string& from, const std::string& to, const IsWanted& is_wanted,
               int depth = 0) {
  constexpr int kDeepest = 32;
  FileSystem& files = any_file_system();
  if (!is_wanted(from, to)) return;
  if (!files.is_folder(from)) {
    files.make_folder(parent_path(to));
    return copy_file(from, to);
  }
  if (depth == kDeepest)
    fail("{}: folders are nested too deeply, or a link leads in a circle", from);
  std::vector<std::string> names = files.list(from);
  std::ranges::stable_partition(names, [](const std::string& name) {
    return name != kManifestFile && name != kFinishedFile;
  });
  for (const std::string& name : names)
    copy_tree(join_path(from, name), join_path(to, name), is_wanted, depth + 1);
}

/// Makes the folder hold what the source does, and nothing else.
void fetch(const std::string& source, const std::string& folder) {
  FileSystem& files = any_file_system();
  if (!files.info(source))
    fail("{}: there is no such file or folder to fetch as ./{}", source, folder);
  log::info("fetching {} to ./{}", source, folder);
  // The mark tells a folder that an earlier try has fetched from one of the user's.
  const std::string mark = fmt::format(".scull-fetched-{}", folder);
  if (files.info(folder) && !files.info(mark)) {
    fail("{} is in the way: Scull did not fetch it, and does not replace it",
         canonical_path(folder));
  }
  files.write_all(mark, "");
  std::filesystem::remove_all(folder);
  files.make_folder(folder);
  copy_tree(source, files.is_folder(source) ? folder : join_path(folder, base_name(source)),
            [](const std::string&, const std::string&) { return true; });
}

void place_file(const StagedFile& file, std::string_view bytes) {
  FileSystem& disk = local_file_system();
  if (const std::string folder = parent_path(file.name); !folder.empty()) disk.make_folder(folder);
  OutputFile out(disk, file.name);
  out.write(bytes);
  out.commit();
  if (file.is_executable) chmod(file.name.c_str(), 0755);
}

std::string input_path() {
  const std::string named = environment_value(kInputVariable);
  if (!named.starts_with(own_machine())) return std::string(kStandardStream);
  const std::string path = named.substr(own_machine().size());
  return local_file_system().info(path) ? path : std::string(kStandardStream);
}

/// Machines may share the folder. The first of them fills it for this submission.
void stage(const Recipe& recipe, const std::string& submission, bool needs_inputs) {
  FileSystem& disk = local_file_system();
  nlohmann::json sent;
  if (recipe.files_folder.empty()) sent = nlohmann::json::from_cbor(disk.read_all(input_path()));
  std::unique_ptr<FileLock> lock;
  while (!(lock = disk.try_lock(".scull-stage-lock")))
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::string mark = ".scull-staged";
  if (disk.info(mark) && disk.read_all(mark) == submission) return;
  for (const StagedFile& file : recipe.files) {
    if (recipe.files_folder.empty()) {
      const std::vector<uint8_t>& bytes = sent.at(file.key).get_binary();
      place_file(file, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    } else {
      place_file(file, disk.read_all(join_path(recipe.files_folder, file.key)));
    }
  }
  for (const auto& [folder, source] : recipe.inputs) {
    if (needs_inputs) fetch(source, folder);
  }
  disk.write_all(mark, submission);
}

int run_command(const Recipe& recipe) {
  for (const int number : {SIGTERM, SIGUSR1})
    (void)std::signal(number, [](int) { is_asked_to_stop = true; });
  // With a trap, the shell waits for what it runs to save and end.
  Subprocess::Options options{
      {"/bin/sh", "-c", fmt::format("trap 'exit {}' TERM; {}", kWorthRetrying, recipe.command)}};
  options.environment["PATH"] =
      parent_path(canonical_path("/proc/self/exe")) + ":" + environment_value("PATH");
  options.descriptors[STDOUT_FILENO] = STDOUT_FILENO;
  Subprocess command(options);
  for (bool is_told = false;;) {
    if (const std::optional<Ending> ending = command.wait(0.05)) {
      if (ending->signal == 0) return ending->status;
      log::write("ERROR", "the job's command " + ending->describe());
      return kWorthRetrying;
    }
    if (is_asked_to_stop && !std::exchange(is_told, true)) command.signal_group(SIGTERM);
  }
}

/// Whatever models an earlier copy of a run has left in `to` must not pass for those of `from`.
void move_other_models_aside(const std::string& from, const std::string& to) {
  FileSystem& files = any_file_system();
  std::vector<std::string> names;
  for (const CheckpointId& id : list_checkpoints(files, to)) names.push_back(id.name());
  for (const DayId& id : list_day_models(files, to)) names.push_back(id.name());
  std::string aside;
  for (int number = 1; aside.empty() || files.info(aside); ++number) {
    aside = join_path(to, fmt::format("earlier-output-{}", number));
  }
  for (const std::string& name : names) {
    const std::string ours = join_path(join_path(from, name), kManifestFile);
    const std::string theirs = join_path(join_path(to, name), kManifestFile);
    if (files.info(ours) && files.read_all(ours) == files.read_all(theirs)) continue;
    files.make_folder(parent_path(join_path(aside, name)));
    files.rename(join_path(to, name), join_path(aside, name));
    log::info("moved the earlier {} to {}", join_path(to, name), aside);
  }
}

void collect(const Recipe& recipe) {
  if (recipe.output.empty()) return;
  FileSystem& files = any_file_system();
  const auto is_wanted = [&](const std::string& from, const std::string& to) {
    const bool was_given = from == "afs" || recipe.inputs.contains(from) ||
                           std::ranges::count(recipe.files, from, &StagedFile::name) > 0;
    const std::string name = base_name(from);
    const bool is_hidden = name.starts_with('.') && name != kRunLockFile && name != kFinishedFile;
    if (was_given || is_hidden || name == "__pycache__") return false;
    if (files.is_folder(from) && files.info(join_path(from, kRunLockFile)))
      move_other_models_aside(from, to);
    const std::string ours = join_path(from, kManifestFile);
    const std::string theirs = join_path(to, kManifestFile);
    if (!files.is_folder(from) || !files.info(ours) || !files.info(theirs)) return true;
    if (files.read_all(ours) == files.read_all(theirs)) return false;
    files.remove(theirs);  // It must not vouch for parts that are being replaced.
    return true;
  };
  for (const std::string& name : files.list("."))
    copy_tree(name, join_path(recipe.output, name), is_wanted);
  log::info("copied the job's output to {}", recipe.output);
}

/// A pod's folder outlasts a restart of its container, after which the others may be gone.
int run_pod(const Recipe& recipe) {
  FileSystem& disk = local_file_system();
  const bool is_server = environment_value("TRAINING_ROLE") == "PSERVER";
  const std::string rank =
      environment_value("PADDLE_TRAINER_ID") + environment_value("OMPI_COMM_WORLD_RANK");
  stage(recipe, "for this pod", /*needs_inputs=*/!is_server);
  const std::string mark = ".scull-succeeded";
  const int status = disk.info(mark) ? 0 : run_command(recipe);
  if (status == 0) disk.write_all(mark, "");
  if (!is_server && rank == "0") collect(recipe);
  return status;
}

}  // namespace

int do_node_step(const std::string& step) {
  const Recipe recipe = Recipe::parse(environment_value(kRecipeVariable));
  // Those of the machine's or the pod's own environment come first.
  for (const auto& [name, value] : recipe.environment) setenv(name.c_str(), value.c_str(), 0);
  local_file_system().make_folder(recipe.work_folder);
  if (chdir(recipe.work_folder.c_str()) != 0) fail("cannot enter {}", recipe.work_folder);
  if (step == "pod") return run_pod(recipe);
  if (step == "run") return run_command(recipe);
  step == "stage" ? stage(recipe, environment_value("SCULL_SUBMISSION"), true) : collect(recipe);
  return 0;
}

}  // namespace scull::submit
