#include "scull/checkpoint/find_model.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/checkpoint/day_folders.h"
#include "scull/paddle/files/weight_files.h"

namespace scull {
namespace {

/// Nothing if a live run has removed that checkpoint meanwhile.
std::optional<Manifest> read_manifest(FileSystem& file_system, const std::string& folder) {
  const std::string path = join_path(folder, kManifestFile);
  try {
    return parse_manifest(file_system.read_all(path), path);
  } catch (const InputError&) {
    if (file_system.info(folder)) throw;
    return std::nullopt;
  }
}

}  // namespace

std::string CheckpointId::name() const {
  return step == kEpochEnd ? std::to_string(epoch) : fmt::format("epoch-{}-step-{}", epoch, step);
}

std::optional<CheckpointId> CheckpointId::parse(const std::string& name) {
  const std::vector<std::string_view> words = split(name, '-');
  const bool is_within = words.size() == 4;
  const CheckpointId id{parse_integer(words[is_within ? 1 : 0]).value_or(0),
                        is_within ? parse_integer(words[3]).value_or(0) : kEpochEnd};
  return id.name() == name ? std::optional(id) : std::nullopt;
}

std::vector<CheckpointId> list_checkpoints(FileSystem& file_system, const std::string& folder) {
  std::vector<CheckpointId> ids;
  if (!file_system.is_folder(folder)) return ids;
  for (const std::string& name : file_system.list(folder)) {
    const std::optional<CheckpointId> id = CheckpointId::parse(name);
    if (id && has_manifest(file_system, join_path(folder, name))) ids.push_back(*id);
  }
  std::ranges::sort(ids);
  return ids;
}

bool holds_paddle_weights(FileSystem& file_system, const std::string& path) {
  if (has_manifest(file_system, path) || !list_checkpoints(file_system, path).empty()) return false;
  return paddle::is_weights_path(file_system, path) ||
         !paddle::saved_epochs(file_system, path).empty();
}

std::string best_model_or(FileSystem& file_system, const std::string& run, const Manifest& manifest,
                          const std::string& fallback) {
  const std::optional<int64_t> epoch = manifest.history.standing.best_epoch;
  if (!epoch) return fallback;
  std::string best = join_path(run, CheckpointId{.epoch = *epoch}.name());
  if (has_manifest(file_system, best)) return best;
  log::warn("the best model, {}, is gone, so {} stands for it", best, fallback);
  return fallback;
}

std::string find_saved_model(FileSystem& file_system, const std::string& path) {
  if (!file_system.info(path)) fail("{}: there is no such saved model", path);
  if (has_manifest(file_system, path)) return path;
  const std::vector<CheckpointId> ids = list_checkpoints(file_system, path);
  if (!ids.empty()) {
    const std::string next = join_path(path, std::to_string(ids.back().epoch + 1));
    if (file_system.info(next) && !has_manifest(file_system, next))
      log::warn("{} has no {} and is passed over", next, kManifestFile);
    const std::string newest = join_path(path, ids.back().name());
    const std::optional<Manifest> manifest = read_manifest(file_system, newest);
    return manifest ? best_model_or(file_system, path, *manifest, newest)
                    : find_saved_model(file_system, path);
  }
  if (const std::optional<DayId> id = newest_version(file_system, path))
    return join_path(path, id->name());
  if (holds_paddle_weights(file_system, path)) {
    fail(
        "{0} holds Paddle's weights, which do not describe their model. Make a saved model of them "
        "first: scull import-paddle -m CONFIG {0} --out MODEL",
        path);
  }
  fail("{} is not a saved model: neither it nor an epoch's folder in it has a {}", path,
       kManifestFile);
}

std::string path_for_model(FileSystem& file_system, const std::string& path,
                           const std::string& model) {
  std::string_view plain = path;
  while (plain.size() > 1 && plain.ends_with('/')) plain.remove_suffix(1);
  const bool is_epoch = has_manifest(file_system, path);
  std::string other = is_epoch ? join_path(join_path(parent_path(plain), model), base_name(plain))
                               : join_path(path, model);
  if (!has_manifest(file_system, other) && list_checkpoints(file_system, other).empty())
    return path;
  if (!is_epoch && list_checkpoints(file_system, path).empty()) return other;
  return open_saved_model(file_system, path).manifest().model.name == model ? path : other;
}

SavedModel open_saved_model(FileSystem& file_system, const std::string& path) {
  // A live run removes a checkpoint once it has a newer one. Open files outlast that, so only the
  // moment of opening can be unlucky.
  while (true) {
    const std::string folder = find_saved_model(file_system, path);
    try {
      SavedModel saved(file_system, folder);
      if (file_system.info(folder)) return saved;
    } catch (const InputError&) {
      if (file_system.info(folder)) throw;
    }
  }
}

}  // namespace scull
