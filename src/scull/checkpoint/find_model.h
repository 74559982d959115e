#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scull/base/file_system.h"
#include "scull/checkpoint/saved_model.h"

/// Which saved model a path stands for. Nothing here writes, or needs a run's lock.
namespace scull {

/// Names a checkpoint within a run's folder. Ids sort from oldest to newest.
struct CheckpointId {
  static constexpr int64_t kEpochEnd = INT64_MAX;

  int64_t epoch = 0;
  /// The run's step count, for a checkpoint within the epoch.
  int64_t step = kEpochEnd;

  /// `3` for the end of epoch 3, and `epoch-3-step-1200` within it.
  std::string name() const;
  static std::optional<CheckpointId> parse(const std::string& name);

  auto operator<=>(const CheckpointId&) const = default;
};

/// The checkpoints in a folder, oldest first. None if there is no such folder.
std::vector<CheckpointId> list_checkpoints(FileSystem& file_system, const std::string& folder);

/// Whether `path` is a file, an epoch or a run of PaddleRec's, without a saved model of Scull's.
bool holds_paddle_weights(FileSystem& file_system, const std::string& path);

/// The model that `manifest` calls the best of `run`; or `fallback`, if there is none or it is
/// gone.
std::string best_model_or(FileSystem& file_system, const std::string& run, const Manifest& manifest,
                          const std::string& fallback);

/// `path` itself if it is a saved model, or else the best one in it, or without validation the
/// newest, or of an online run the newest version. Throws if there is none.
std::string find_saved_model(FileSystem& file_system, const std::string& path);

/// Of a runner's several models, all but one are saved in subfolders that bear their names. This is
/// that model's counterpart of `path`, which is a run or an epoch; or else `path` itself.
std::string path_for_model(FileSystem& file_system, const std::string& path,
                           const std::string& model);

/// Finds and opens it, also while a run is writing to the folder.
SavedModel open_saved_model(FileSystem& file_system, const std::string& path);

}  // namespace scull
