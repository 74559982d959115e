#pragma once

#include <string>
#include <vector>

#include "scull/nn/layers.h"

/// Layers that pool a sequence. `x` and `mask` are as in graph/ops/sequence.h. A layer declares its
/// weights when `name` is first used, and a later use of that name shares them.
namespace scull::nn {

/// A convolution with `channels` for each window, tanh and the maximum over time:
/// [batch, windows * channels]. Window k has the weight `name.window<k>`, and `name.bias` serves
/// them all.
Value convolution_pool(const std::string& name, Value x, Value mask,
                       const std::vector<int64_t>& windows, int64_t channels,
                       const DenseStyle& style = kXavier);

/// [batch, width], with the weights `name.weight`, `name.bias` and `name.query`.
Value attention_pool(const std::string& name, Value x, Value mask,
                     const DenseStyle& style = kXavier);

}  // namespace scull::nn
