#pragma once

#include <memory>
#include <string>

#include "scull/checkpoint/saved_model.h"
#include "scull/checkpoint/staging.h"

namespace scull {

/// A folder for saved models that no run resumes from. Each is whole or absent, and none is lost:
/// another model that has the name is moved aside. It may be a `RunFolder` too.
class SnapshotFolder {
 public:
  enum class Kind : uint8_t {
    kSteps,      // With the optimiser's state, named by `step_name`.
    kInference,  // Without it, named by the epoch.
  };

  static std::string step_name(int64_t epoch, int64_t batch);
  /// Whether a run has used the folder for that kind.
  static bool holds_inference_models(FileSystem& file_system, const std::string& folder);

  /// Makes the folder and locks it. Throws if something that is no saved model has such a name.
  SnapshotFolder(FileSystem& file_system, std::string folder, Kind kind);

  /// For a new run, whose models must not mix with an earlier one's.
  void move_all_aside();

  void publish(const std::string& name, const Manifest& manifest, const Store& store);

 private:
  bool could_take(const std::string& name) const;
  void move_aside(const std::string& name);
  /// Returns false, and leaves it, if the folder holds the very model that is staged.
  bool make_room(const std::string& name);

  FileSystem& file_system_;
  std::string folder_;
  Kind kind_;
  Staging staging_;
  std::string aside_;  // Empty until something is moved.
  std::unique_ptr<FileLock> lock_;
};

}  // namespace scull
