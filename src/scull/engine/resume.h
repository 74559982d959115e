#pragma once

#include <optional>

#include "scull/checkpoint/run_folder.h"
#include "scull/checkpoint/saved_model.h"
#include "scull/job/job.h"

/// Whether a job goes on with the run in its folder, and from where.
namespace scull {

/// The setting that has the digest of the saved model that a run started from.
inline constexpr const char* kStartDigest = "the digest of the model that it starts from";

/// A line for each key that both have, with different values. A key that only one has is another
/// model's, or is newer than the checkpoint.
std::vector<std::string> changed_settings(const std::map<std::string, std::string>& saved,
                                          const std::map<std::string, std::string>& wanted);

/// The keys whose values must stay the same throughout a run.
std::map<std::string, std::string> run_settings(const TrainJob& job);

/// A manifest with only what tells the job's run from others: its settings, data and criterion.
Manifest identify_run(FileSystem& file_system, const TrainJob& job);

/// A line for each thing in which a saved model's run is not the wanted one.
std::vector<std::string> differences_of_runs(const Manifest& saved, const Manifest& wanted,
                                             const TrainJob& job);
[[noreturn]] void fail_for_other_run(const std::string& path,
                                     const std::vector<std::string>& changes, const TrainJob& job);
/// Whether that run's warm start was from `source`, which is empty for the folder's own model.
bool began_from(const Manifest& saved, const RunFolder& folder, const std::string& source);

/// The checkpoint that the job goes on from. There is none in an empty folder, nor for a warm start
/// that has yet to happen. Otherwise another run in the folder is an `InputError` that shows the
/// differences.
std::optional<SavedModel> find_resume_point(FileSystem& file_system, const RunFolder& folder,
                                            const TrainJob& job, const Manifest& wanted);

/// The saved state under the job's settings. A new criterion starts the search for the best anew.
Manifest resumed_state(Manifest saved, const Manifest& wanted);

/// The model that a warm start names, or the folder's best if `source` is empty. It is found even
/// if an earlier try has moved it aside and ended before its first save.
SavedModel open_warm_source(FileSystem& file_system, const RunFolder& folder,
                            const std::string& source);

}  // namespace scull
