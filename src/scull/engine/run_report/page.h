#pragma once

#include <string>

#include "scull/engine/run_report/diagnosis.h"

namespace scull {

/// A run's report as one HTML page with no script and no outside resource. `last` is the run's last
/// checkpoint, and the diagnosis is of `best`.
std::string report_page(const Manifest& last, const SavedModel& best, const Diagnosis& diagnosis);

}  // namespace scull
