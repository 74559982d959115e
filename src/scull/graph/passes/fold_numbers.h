#pragma once

#include "scull/graph/graph.h"

namespace scull {

/// A number's field is the number times a learnt vector. Where such fields, after others, go into a
/// product with a weight, this multiplies the vectors into the weight: Criteo's first layer then
/// has 247 inputs in place of 351. A product is left alone if that would save less than
/// `least_saving` of its inputs.
Graph fold_numbers(const Graph& graph, double least_saving = 0);

}  // namespace scull
