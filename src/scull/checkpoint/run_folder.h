#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/base/file_system.h"
#include "scull/checkpoint/find_model.h"
#include "scull/checkpoint/staging.h"

namespace scull {

/// Names the best model of the last run that finished in a folder, and its digest.
inline constexpr std::string_view kFinishedFile = ".scull-finished";

/// The right to write to a run's folder, which one process holds at a time. Whenever that process
/// dies, each checkpoint is either whole or absent. Nothing that Scull did not write is touched.
class RunFolder {
 public:
  /// Makes the folder, locks it, and tidies up after a killed save or move. `key` is what names it,
  /// for messages.
  RunFolder(FileSystem& file_system, std::string folder,
            std::string key = "runner.model_save_path");

  const std::string& path() const { return folder_; }
  std::string path_of(const CheckpointId& id) const { return join_path(folder_, id.name()); }
  std::vector<CheckpointId> checkpoints() const { return list_checkpoints(file_system_, folder_); }

  /// Whether it has any saved model, of epochs or of days.
  bool holds_run() const;

  /// Whether `path` is the folder itself or lies in one of its checkpoints.
  bool holds(const std::string& path) const;

  /// The model that was the run's best when `checkpoint` was saved, or else that one.
  std::string best_as_of(const SavedModel& checkpoint) const;

  /// Throws if something that is no checkpoint has a name that epochs `first` to `end` will need.
  void check_names_are_free(int64_t first, int64_t end) const;

  /// Has `write` fill a hidden folder, and gives that its name once it is whole.
  void publish(const std::string& name, const std::function<void(const std::string&)>& write);
  /// Replaces the report or a list of done models, whole or not at all.
  void publish_file(std::string_view name, const std::string& text);
  /// Returns false, with a warning, if the model's folder holds files that Scull did not write.
  bool remove_saved(const std::string& name);

  /// Publishes the run's best model to those who watch the folder.
  void mark_finished(const SavedModel& best);

  /// The text of the run's report, if there is one and it is as Scull wrote it.
  std::optional<std::string> own_report() const;
  /// Replaces the report, whole or not at all.
  void publish_report(const std::string& page);

  /// Removes each checkpoint within an epoch that a later one supersedes, and all but the newest
  /// `keep` finished epochs. A `keep` of 0 keeps them all, and the best epoch always stays.
  void prune(int64_t keep, std::optional<int64_t> best_epoch);

  /// Moves the run into a new subfolder, and returns its path. After a crash, whoever next takes
  /// the folder completes the move.
  std::string move_aside();
  std::optional<std::string> last_moved_aside() const;

 private:
  int64_t last_aside_number() const;

  FileSystem& file_system_;
  std::string folder_;
  std::string key_;
  Staging staging_;
  std::string moving_;
  std::unique_ptr<FileLock> lock_;
};

}  // namespace scull
