#pragma once

#include <string>
#include <vector>

#include "scull/engine/context.h"
#include "scull/engine/report.h"

namespace scull {

/// Evaluates each saved model that the job names, in order, with a report for each.
///
/// `just_trained` is the folder that the same command has trained, or empty. With it, epochs that
/// do not exist get a warning instead of an error, and if none exists that folder is scored.
std::vector<Report> infer(Context& context, const InferJob& job,
                          const std::string& just_trained = "");

}  // namespace scull
