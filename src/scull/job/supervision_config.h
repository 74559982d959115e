#pragma once

#include <string>
#include <vector>

#include "scull/config/settings.h"

namespace scull {

/// How a run is watched and steered.
struct Supervision {};

/// Columns to measure by.
struct Breakdown {};

std::vector<Key> supervision_keys();

Supervision read_supervision(const Settings& settings, bool has_validation);

Breakdown read_breakdown(const Settings& settings);

}  // namespace scull
