#include "scull/checkpoint/published.h"

#include <algorithm>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/checkpoint/day_folders.h"
#include "scull/checkpoint/run_folder.h"
#include "scull/data/files.h"

namespace scull {
namespace {

Publication publication_in(FileSystem& file_system, std::string name, const std::string& folder) {
  std::string stamp;
  for (const std::string_view file : kSavedModelFiles) {
    stamp += stamp_of_file(file_system, join_path(folder, file));
  }
  return {.name = std::move(name), .folder = folder, .stamp = Checksum::of(stamp)};
}

std::vector<Publication> versions_of_days(FileSystem& file_system, const std::string& run) {
  std::vector<Publication> versions;
  int64_t day = -1;
  for (const DayId& id : list_day_models(file_system, run)) {
    if (id.is_checkpoint) continue;
    std::string name = id.name();
    std::ranges::replace(name, '/', '-');
    Publication version = publication_in(file_system, name, join_path(run, id.name()));
    // A delta is read together with the earlier ones of its day.
    if (std::exchange(day, id.day) == id.day) {
      version.stamp = Checksum::of(versions.back().stamp + version.stamp);
    }
    versions.push_back(std::move(version));
  }
  return versions;
}

std::vector<Publication> best_of_finished_run(FileSystem& file_system, const std::string& run) {
  const std::string mark = join_path(run, kFinishedFile);
  if (!file_system.info(mark)) return {};
  const std::string text = file_system.read_all(mark);
  const std::vector<std::string_view> words = split(trim(text), ' ');
  const std::string name(words[0]);
  if (words.size() != 2 || !CheckpointId::parse(name)) {
    fail("{} is damaged. Delete it, and give the run's command again", mark);
  }
  // A run that has been taken further may have pruned it.
  if (!file_system.info(join_path(run, name))) return {};
  Publication best = publication_in(file_system, name, join_path(run, name));
  best.digest = words[1];
  best.stamp += best.digest;
  return {best};
}

}  // namespace

std::string stamp_of_file(FileSystem& file_system, const std::string& path) {
  const std::optional<FileInfo> info = file_system.info(path);
  return info ? fmt::format("{} {};", info->size, info->changed) : ";";
}

std::vector<Publication> list_publications(FileSystem& file_system, const std::string& path) {
  const auto has = [&](std::string_view name) {
    return file_system.info(join_path(path, name)).has_value();
  };
  if (has_manifest(file_system, path)) {
    return {publication_in(file_system, base_name(canonical_path(path)), path)};
  }
  std::vector<Publication> found = versions_of_days(file_system, path);
  if (found.empty()) {
    // The lock is looked for last, since a run takes it before it saves anything.
    const std::vector<CheckpointId> ids = list_checkpoints(file_system, path);
    if (has(kRunLockFile) || has(kFinishedFile)) return best_of_finished_run(file_system, path);
    for (const CheckpointId& id : ids) {
      if (id.step != CheckpointId::kEpochEnd) continue;
      found.push_back(publication_in(file_system, id.name(), join_path(path, id.name())));
    }
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace scull
