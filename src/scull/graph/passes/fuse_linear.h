#pragma once

#include "scull/graph/graph.h"

namespace scull {

/// Moves a bias, and a ReLU after it, into the product before them. Run it after gradients are
/// added.
Graph fuse_linear(const Graph& graph);

}  // namespace scull
