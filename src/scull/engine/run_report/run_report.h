#pragma once

#include <string>

#include "scull/checkpoint/run_folder.h"
#include "scull/engine/context.h"

namespace scull {

/// Writes the run's `report.html`, unless it is there and up to date. It loads the weights of
/// `best`, so call it once training has freed its own.
///
/// Returns the file's path; or, with a warning, nothing if someone else's file is in the way or the
/// rows cannot be measured.
std::string write_run_report(Context& context, const TrainJob& job, RunFolder& folder,
                             const Manifest& last, const SavedModel& best);

}  // namespace scull
