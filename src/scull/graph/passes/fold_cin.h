#pragma once

#include "scull/graph/graph.h"

namespace scull {

/// Rewrites each `cin` without activations as the polynomial that it is. The value and all first
/// derivatives stay the same, for a tenth of the arithmetic or less. docs/architecture.md derives
/// it.
Graph fold_cin(const Graph& graph);

}  // namespace scull
