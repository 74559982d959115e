#include "scull/checkpoint/model_copy.h"

#include <set>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/checkpoint/run_folder.h"
#include "scull/data/files.h"

namespace scull {
namespace {

std::string draft_path(const std::string& folder, std::string_view name) {
  return join_path(folder, fmt::format(".scull-draft-{}", name));
}

void check_is_outside_runs(FileSystem& file_system, const std::string& folder) {
  const std::string path = canonical_path(folder);
  const bool is_checkpoint = CheckpointId::parse(base_name(path)).has_value() &&
                             file_system.info(join_path(parent_path(path), kRunLockFile));
  if (is_checkpoint || file_system.info(join_path(folder, kRunLockFile))) {
    fail("{} belongs to a training run. Save to another folder", folder);
  }
}

/// The names that the folder's manifest vouches for, or the draft that a killed copy has left.
std::set<std::string> own_files(FileSystem& file_system, const std::string& folder) {
  std::set<std::string> names;
  const std::string manifest = join_path(folder, kManifestFile);
  for (const std::string& path : {manifest, draft_path(folder, kManifestFile)}) {
    if (!file_system.is_file(path)) continue;
    const std::string text = file_system.read_all(path);
    if (!is_sealed(text)) continue;
    if (path == manifest) names.emplace(kManifestFile);
    for (const auto& [name, checksums] : parse_manifest(text, path).parts) {
      try {
        const SafetensorsReader matching(file_system, join_path(folder, name), checksums);
        names.insert(name);
      } catch (const InputError&) {
        continue;  // It is gone, or someone has put another file in its place.
      }
    }
  }
  return names;
}

/// Returns the names that have drafts, with the manifest's last.
std::vector<std::string> write_drafts(FileSystem& file_system, const SavedModel& saved,
                                      const std::string& folder) {
  std::vector<std::string> names;
  try {
    for (auto& [name, part] : saved.parts()) {
      names.push_back(name);
      part.copy_to(*file_system.create(draft_path(folder, name)));
    }
    names.emplace_back(kManifestFile);
    file_system.write_all(draft_path(folder, kManifestFile), serialize(saved.manifest()));
  } catch (const Error&) {
    for (const std::string& name : names) {
      try {
        file_system.remove(draft_path(folder, name));
      } catch (const Error& second) {
        log::warn("{}", second.what());
      }
    }
    throw;
  }
  return names;
}

}  // namespace

void copy_saved_model(FileSystem& file_system, const SavedModel& saved, const std::string& folder) {
  if (file_system.info(folder) && !file_system.is_folder(folder)) {
    fail("{} is a file, and a saved model is a folder. Choose another name", folder);
  }
  check_is_outside_runs(file_system, folder);
  file_system.make_folder(folder);
  const std::set<std::string> replaced = own_files(file_system, folder);
  for (const std::string& name : file_system.list(folder)) {
    if (!is_saved_model_file(name) || replaced.contains(name)) continue;
    fail("{} is in the way, and is not as Scull wrote it. Move it, or choose another folder",
         join_path(folder, name));
  }
  const std::vector<std::string> names = write_drafts(file_system, saved, folder);
  // The manifest goes last and comes last, so that it vouches for whatever a crash leaves.
  for (const std::string& name : replaced) {
    if (name != kManifestFile) file_system.remove(join_path(folder, name));
  }
  for (const std::string& name : names)
    file_system.rename(draft_path(folder, name), join_path(folder, name));
  file_system.sync_folder(folder);
}

}  // namespace scull
