#pragma once

#include <string>
#include <vector>

#include "scull/graph/graph.h"

namespace scull {

/// The input that multiplies the summed loss: [1]. One over the batch's rows gives the mean.
inline const std::string kLossScale = "loss_scale";

inline std::string gradient_name(const std::string& source) { return "gradient:" + source; }

/// Adds the output `gradient_name(source)` for each of `sources`, which name parameters or inputs:
/// the gradient of `kLossScale` times the sum of the output `loss`. A source that the loss does not
/// depend on gets no output.
Graph with_gradients(const Graph& forward, const std::string& loss,
                     const std::vector<std::string>& sources);

}  // namespace scull
