#pragma once

#include "scull/graph/graph.h"

namespace scull {

/// A number's field is the number times a learnt vector. Where such fields, after others, go into a
/// product with a weight, this multiplies the vectors into the weight: Criteo's first layer then
/// has 247 inputs in place of 351.
Graph fold_numbers(const Graph& graph);

}  // namespace scull
