#pragma once

#include <string_view>

#include "scull/config/settings.h"
#include "scull/job/job.h"

/// PaddleRec's `table_parameters`, and `fleet_mode: pslib`.
namespace scull {

inline constexpr std::string_view kTableParametersKey = "table_parameters";

/// If either is given, makes the tables of a model without features hashed.
void hash_tables_if_asked(const Settings& settings, Model& model);

/// Gives the job's optimiser its accessors, and enters them in its identity. The job has its model.
void read_table_parameters(const Settings& settings, const ConfigNode& root, TrainJob& job);

}  // namespace scull
