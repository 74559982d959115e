#include "scull/nn/convolution.h"

#include <cmath>

#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/sources.h"
#include "scull/nn/layers.h"

namespace scull::nn {

Value convolution(const std::string& name, Value x, const Filters& filters) {
  if (x.size(3) % filters.groups != 0) {
    fail("{}: {} channels cannot be cut into {} equal groups", name, x.size(3), filters.groups);
  }
  const int64_t depth = x.size(3) / filters.groups;
  const auto inputs = static_cast<double>(filters.window * filters.window * depth);
  const Value weight =
      ops::parameter(x.graph(), {.name = name + ".weight",
                                 .shape = {filters.window, filters.window, depth, filters.outputs},
                                 .initializer = Initializer::normal(std::sqrt(2 / inputs))});
  if (filters.window > 1 || filters.sliding.padding > 0)
    return ops::convolve_image(x, weight, filters.sliding);
  // Leaving out first the pixels that a stride skips is quicker, most of all for the gradient.
  for (int64_t axis = 1; filters.sliding.stride > 1 && axis <= 2; ++axis) {
    std::vector<int64_t> kept;
    for (int64_t at = 0; at < x.size(axis); at += filters.sliding.stride) kept.push_back(at);
    x = ops::take(x, axis, kept);
  }
  return ops::convolve_image(x, weight);
}

Value normalized_convolution(const std::string& name, Value x, const Filters& filters) {
  x = convolution(name, x, filters);
  const Value pixels = ops::reshape(x, {batch_dim(x.size(1) * x.size(2)), x.size(3)});
  return ops::reshape(batch_norm(name + ".norm", pixels), x.shape());
}

}  // namespace scull::nn
