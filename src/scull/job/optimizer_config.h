#pragma once

#include <vector>

#include "scull/config/settings.h"
#include "scull/graph/graph.h"
#include "scull/store/optimizer.h"

/// The section `hyper_parameters.optimizer`.
namespace scull {

std::vector<Key> optimizer_keys();

Optimizer read_optimizer(const Settings& settings);

/// Replaces the model's own penalties with those that the config gives.
void override_penalties(const Settings& settings, Graph& graph);

}  // namespace scull
