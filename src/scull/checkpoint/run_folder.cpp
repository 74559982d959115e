#include "scull/checkpoint/run_folder.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/checkpoint/day_folders.h"
#include "scull/checkpoint/run_outputs.h"
#include "scull/checkpoint/snapshot_folder.h"
#include "scull/data/files.h"
#include "scull/job/inference_config.h"

namespace scull {
namespace {

constexpr std::string_view kAsidePrefix = "earlier-run-";

bool is_staged_by_run(std::string_view name) {
  return is_saved_model_file(name) || name == kReportFile || name == kFinishedFile ||
         std::ranges::count(kDoneFiles, name) > 0;
}

}  // namespace

RunFolder::RunFolder(FileSystem& file_system, std::string folder, std::string key)
    : file_system_(file_system),
      folder_(std::move(folder)),
      key_(std::move(key)),
      staging_(file_system, join_path(folder_, ".scull-staging"), is_staged_by_run),
      moving_(join_path(folder_, ".scull-moving")) {
  if (!file_system.is_folder(folder_)) {
    file_system.make_folder(folder_);
    file_system.sync_folder(parent_path(canonical_path(folder_)));
  }
  lock_ = file_system.try_lock(join_path(folder_, kRunLockFile));
  if (!lock_) {
    fail<TransientError>("{} is in use by another run. Wait for it, or choose another {}", folder_,
                         key_);
  }
  staging_.clear();
  if (file_system.info(moving_)) log::info("moved the earlier run to {}", move_aside());
}

bool RunFolder::holds_run() const {
  return !checkpoints().empty() || !list_day_models(file_system_, folder_).empty();
}

bool RunFolder::holds(const std::string& path) const {
  const std::string inner = canonical_path(path) + "/";
  for (const DayId& id : list_day_models(file_system_, folder_)) {
    if (inner.starts_with(join_path(canonical_path(folder_), id.name()) + "/")) return true;
  }
  return inner == canonical_path(folder_) + "/" ||
         std::ranges::any_of(checkpoints(), [&](const CheckpointId& id) {
           return inner.starts_with(canonical_path(path_of(id)) + "/");
         });
}

std::string RunFolder::best_as_of(const SavedModel& checkpoint) const {
  return best_model_or(file_system_, folder_, checkpoint.manifest(), checkpoint.folder());
}

void RunFolder::check_names_are_free(int64_t first, int64_t end) const {
  for (const std::string& name : file_system_.list(folder_)) {
    const std::optional<CheckpointId> id = CheckpointId::parse(name);
    const std::string path = join_path(folder_, name);
    if (!id || id->epoch < first || id->epoch >= end || has_manifest(file_system_, path)) continue;
    if (file_system_.is_folder(path) && file_system_.list(path).empty()) continue;
    fail(
        "{} is in the way: it has no {}, so it is not a checkpoint of Scull's, and Scull does not "
        "replace it. Move it, or choose another {}",
        path, kManifestFile, key_);
  }
}

void RunFolder::publish(const std::string& name,
                        const std::function<void(const std::string&)>& write) {
  staging_.fill(write);
  const std::string path = join_path(folder_, name);
  const bool is_nested = name.find('/') != std::string::npos;
  if (is_nested) file_system_.make_folder(parent_path(path));
  file_system_.rename(staging_.path(), path);
  if (is_nested) file_system_.sync_folder(parent_path(path));
  file_system_.sync_folder(folder_);
}

void RunFolder::mark_finished(const SavedModel& best) {
  const std::string text = fmt::format("{} {}\n", base_name(best.folder()), best.digest());
  const std::string path = join_path(folder_, kFinishedFile);
  if (file_system_.is_file(path) && file_system_.read_all(path) == text) return;
  publish_file(kFinishedFile, text);
}

std::optional<std::string> RunFolder::own_report() const {
  const std::string path = join_path(folder_, kReportFile);
  if (!file_system_.is_file(path)) return std::nullopt;
  std::string text = file_system_.read_all(path);
  return is_sealed_page(text) ? std::optional(std::move(text)) : std::nullopt;
}

void RunFolder::publish_report(const std::string& page) {
  publish_file(kReportFile, seal_page(page));
}

void RunFolder::publish_file(std::string_view name, const std::string& text) {
  const std::string draft = join_path(staging_.path(), name);
  staging_.fill([&](const std::string&) { file_system_.write_all(draft, text); });
  file_system_.rename(draft, join_path(folder_, name));
  staging_.clear();
  file_system_.sync_folder(folder_);
}

void RunFolder::prune(int64_t keep, std::optional<int64_t> best_epoch) {
  const std::vector<CheckpointId> ids = checkpoints();
  int64_t epochs = std::ranges::count(ids, CheckpointId::kEpochEnd, &CheckpointId::step);
  for (size_t index = 0; index + 1 < ids.size(); ++index) {
    const bool is_epoch = ids[index].step == CheckpointId::kEpochEnd;
    if (!is_epoch || (keep > 0 && epochs-- > keep && ids[index].epoch != best_epoch)) {
      remove_saved(ids[index].name());
    }
  }
}

bool RunFolder::remove_saved(const std::string& name) {
  const std::string path = join_path(folder_, name);
  if (!std::ranges::all_of(file_system_.list(path), is_saved_model_file) ||
      !is_sealed(file_system_.read_all(join_path(path, kManifestFile)))) {
    log::warn("{} is kept, since it holds files that Scull did not write", path);
    return false;
  }
  // The move makes it vanish at once, so that no one finds half a checkpoint.
  file_system_.rename(path, staging_.path());
  file_system_.sync_folder(parent_path(path));
  staging_.clear();
  return true;
}

int64_t RunFolder::last_aside_number() const {
  constexpr int64_t kMost = 1'000'000'000;
  int64_t last = 0;
  for (const std::string& name : file_system_.list(folder_)) {
    if (!name.starts_with(kAsidePrefix)) continue;
    const int64_t number = parse_integer(name.substr(kAsidePrefix.size())).value_or(0);
    if (number < kMost) last = std::max(last, number);
  }
  return last;
}

std::optional<std::string> RunFolder::last_moved_aside() const {
  const int64_t number = last_aside_number();
  if (number == 0) return std::nullopt;
  return join_path(folder_, fmt::format("{}{}", kAsidePrefix, number));
}

std::string RunFolder::move_aside() {
  // The hidden folder is the record that a move has begun.
  file_system_.make_folder(moving_);
  file_system_.sync_folder(folder_);
  const auto move = [&](std::string_view name) {
    file_system_.rename(join_path(folder_, name), join_path(moving_, name));
  };
  if (file_system_.is_file(join_path(folder_, kFinishedFile))) move(kFinishedFile);
  for (const CheckpointId& id : checkpoints()) move(id.name());
  // The lists go first, since without a model they would pass for a stranger's.
  const std::vector<DayId> of_days = list_day_models(file_system_, folder_);
  for (const std::string_view name : kDoneFiles) {
    if (!of_days.empty() && file_system_.is_file(join_path(folder_, name))) move(name);
  }
  for (const DayId& id : of_days) {
    file_system_.make_folder(parent_path(join_path(moving_, id.name())));
    move(id.name());
  }
  if (own_report()) move(kReportFile);
  if (file_system_.is_file(join_path(folder_, kEventsFile))) move(kEventsFile);
  if (SnapshotFolder::holds_inference_models(file_system_, join_path(folder_, kInferenceFolder))) {
    move(kInferenceFolder);
  }
  file_system_.sync_folder(moving_);
  std::string aside =
      join_path(folder_, fmt::format("{}{}", kAsidePrefix, last_aside_number() + 1));
  file_system_.rename(moving_, aside);
  file_system_.sync_folder(folder_);
  return aside;
}

}  // namespace scull
