#include "scull/nn/sequence.h"

#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/sources.h"

namespace scull::nn {
namespace {

Value shared_weight(Graph& graph, const std::string& name, int64_t inputs, int64_t outputs,
                    const DenseStyle& style) {
  return graph.has_weight(name) ? ops::declared_parameter(graph, name)
                                : dense_weight(graph, name, inputs, outputs, style);
}

Value shared_bias(Graph& graph, const std::string& name, int64_t size, const DenseStyle& style) {
  return graph.has_weight(name) ? ops::declared_parameter(graph, name)
                                : bias(graph, name, size, style.bias);
}

}  // namespace

Value convolution_pool(const std::string& name, Value x, Value mask,
                       const std::vector<int64_t>& windows, int64_t channels,
                       const DenseStyle& style) {
  std::vector<Value> weights;
  weights.reserve(windows.size());
  for (const int64_t window : windows) {
    weights.push_back(shared_weight(x.graph(), fmt::format("{}.window{}", name, window),
                                    window * x.size(2), channels, style));
  }
  return ops::convolve_and_pool(
      x, mask, weights,
      shared_bias(x.graph(), name + ".bias", std::ssize(windows) * channels, style));
}

Value attention_pool(const std::string& name, Value x, Value mask, const DenseStyle& style) {
  const int64_t width = x.size(2);
  const Value weight = shared_weight(x.graph(), name + ".weight", width, width, style);
  const Value shift = shared_bias(x.graph(), name + ".bias", width, style);
  return ops::attention_pool(x, mask, weight, shift,
                             shared_weight(x.graph(), name + ".query", width, 1, style));
}

}  // namespace scull::nn
