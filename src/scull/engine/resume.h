#pragma once

#include <optional>

#include "scull/checkpoint/run_folder.h"
#include "scull/checkpoint/saved_model.h"

namespace scull {

/// A line for each key that both have, with different values. A key that only one has is another
/// model's, or is newer than the checkpoint.
std::vector<std::string> changed_settings(const std::map<std::string, std::string>& saved,
                                          const std::map<std::string, std::string>& wanted);

/// The checkpoint that a run with these settings and data goes on from, if the folder has any.
/// Throws an `InputError`, with the differences, if it belongs to another run.
std::optional<SavedModel> find_resume_point(FileSystem& file_system, const RunFolder& folder,
                                            const Manifest& wanted);

}  // namespace scull
