#include "scull/checkpoint/snapshot_folder.h"

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/text.h"

namespace scull {
namespace {

std::string own_path(const std::string& folder, SnapshotFolder::Kind kind, std::string_view use) {
  const bool has_steps = kind == SnapshotFolder::Kind::kSteps;
  return join_path(folder, fmt::format(".scull-{}-{}", has_steps ? "steps" : "inference", use));
}

}  // namespace

bool SnapshotFolder::holds_inference_models(FileSystem& file_system, const std::string& folder) {
  return file_system.is_folder(folder) &&
         file_system.info(own_path(folder, Kind::kInference, "lock"));
}

std::string SnapshotFolder::step_name(int64_t epoch, int64_t batch) {
  return fmt::format("epoch_{}_batch_{}", epoch, batch);
}

SnapshotFolder::SnapshotFolder(FileSystem& file_system, std::string folder, Kind kind)
    : file_system_(file_system),
      folder_(std::move(folder)),
      kind_(kind),
      staging_(file_system, own_path(folder_, kind, "staging"), is_saved_model_file) {
  file_system.make_folder(folder_);
  file_system.sync_folder(parent_path(canonical_path(folder_)));
  lock_ = file_system.try_lock(own_path(folder_, kind, "lock"));
  if (!lock_) {
    fail<TransientError>("{} is in use by another run. Wait for it, or choose another folder",
                         folder_);
  }
  staging_.clear();
  for (const std::string& name : file_system.list(folder_)) {
    const std::string path = join_path(folder_, name);
    if (!could_take(name) || has_manifest(file_system_, path) ||
        (file_system.is_folder(path) && file_system.list(path).empty()))
      continue;
    fail(
        "{} is in the way: it is not a saved model of Scull's, and Scull does not replace it. Move "
        "it, or save to another folder",
        path);
  }
}

bool SnapshotFolder::could_take(const std::string& name) const {
  if (kind_ == Kind::kInference) return parse_integer(name).has_value();
  const std::vector<std::string_view> words = split(name, '_');
  return words.size() == 4 && name == step_name(parse_integer(words[1]).value_or(0),
                                                parse_integer(words[3]).value_or(0));
}

bool SnapshotFolder::make_room(const std::string& name) {
  const std::string path = join_path(folder_, name);
  if (!has_manifest(file_system_, path)) return true;
  const auto manifest_of = [&](const std::string& model) {
    return file_system_.read_all(join_path(model, kManifestFile));
  };
  // A resumed run saves some again, and a manifest has the checksums of all parts.
  if (manifest_of(path) == manifest_of(staging_.path())) return false;
  move_aside(name);
  return true;
}

void SnapshotFolder::move_all_aside() {
  for (const std::string& name : file_system_.list(folder_)) {
    if (could_take(name) && has_manifest(file_system_, join_path(folder_, name))) move_aside(name);
  }
  file_system_.sync_folder(folder_);
}

void SnapshotFolder::move_aside(const std::string& name) {
  const std::string path = join_path(folder_, name);
  for (int64_t number = 1; aside_.empty(); ++number) {
    const std::string free = join_path(folder_, fmt::format("replaced-{}", number));
    if (!file_system_.info(free)) file_system_.make_folder(aside_ = free);
  }
  file_system_.rename(path, join_path(aside_, name));
  file_system_.sync_folder(aside_);
  log::info("moved the earlier {} to {}", path, aside_);
}

void SnapshotFolder::publish(const std::string& name, const Manifest& manifest,
                             const Store& store) {
  const std::string path = join_path(folder_, name);
  staging_.fill([&](const std::string& draft) {
    write_saved_model(file_system_, draft, manifest, store, {},
                      /*with_optimizer_state=*/kind_ == Kind::kSteps);
  });
  if (make_room(name)) file_system_.rename(staging_.path(), path);
  staging_.clear();
  file_system_.sync_folder(folder_);
  log::info("saved {}", path);
}

}  // namespace scull
