#include "scull/graph/passes/freezing.h"

#include <algorithm>
#include <map>

#include "scull/base/text.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/gradient.h"

namespace scull {
namespace {

/// The position of the weight that each node reads, or -1.
std::vector<int64_t> weights_read(const Graph& graph) {
  std::map<std::string_view, int64_t> positions;
  for (const Weight& weight : graph.weights()) positions.emplace(weight.name, positions.size());
  std::vector<int64_t> read(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::string_view name = ops::weight_read(graph.node(id));
    if (!name.empty()) read[id] = positions.at(name);
  }
  return read;
}

/// Whether a gradient gets from `loss` to each node's inputs.
std::vector<bool> passes_gradient(const Graph& graph, const std::string& loss, bool with_stops) {
  const std::vector<bool> is_stop = gradient_stops(graph);
  std::vector<bool> passes(graph.size());
  passes[graph.output(loss)] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (with_stops && is_stop[id]) passes[id] = false;
    if (!passes[id]) continue;
    for (const NodeId input : graph.node(id).inputs) passes[input] = true;
  }
  return passes;
}

}  // namespace

void stop_gradient_at(Graph& graph, const std::vector<std::string>& layer) {
  const std::vector<Weight>& weights = graph.weights();
  const auto is_in_layer = [&](int64_t weight) {
    return weight >= 0 && std::ranges::count(layer, weights[weight].name) > 0;
  };
  // For a node that depends on weights alone: the last of them, and whether any is the layer's.
  std::vector<int64_t> last = weights_read(graph);
  std::vector<bool> is_of_layer(graph.size());
  std::vector<bool> has_rows(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    has_rows[id] = node.is("input");
    is_of_layer[id] = is_in_layer(last[id]);
    for (const NodeId input : node.inputs) {
      has_rows[id] = has_rows[id] || has_rows[input];
      if (has_rows[input]) continue;
      is_of_layer[id] = is_of_layer[id] || is_of_layer[input];
      last[id] = std::max(last[id], last[input]);
    }
    if (!has_rows[id] || !is_of_layer[id]) continue;
    if (!is_in_layer(last[id])) {
      fail("it is computed in one piece with the later {}", quote(weights[last[id]].name));
    }
    graph.set_output(fmt::format("{}{}", kGradientStop, id), Value(graph, id));
  }
}

void complete_freezing(Graph& graph, const std::string& loss) {
  std::vector<Weight>& weights = graph.weights();
  const std::vector<int64_t> read = weights_read(graph);
  const auto reached_weights = [&](bool with_stops) {
    const std::vector<bool> passes = passes_gradient(graph, loss, with_stops);
    std::vector<bool> reached(weights.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (passes[id] && read[id] >= 0) reached[read[id]] = true;
    }
    return reached;
  };
  const std::vector<bool> before = reached_weights(false);
  const std::vector<bool> after = reached_weights(true);
  for (size_t index = 0; index < weights.size(); ++index) {
    if (before[index] && !after[index]) weights[index].is_frozen = true;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph.node(id).is("batch_norm")) continue;
    Weight& mean = weights.at(read[graph.node(id).inputs[3]]);
    Weight& variance = weights.at(read[graph.node(id).inputs[4]]);
    mean.is_frozen = variance.is_frozen = mean.is_frozen || variance.is_frozen;
  }
}

std::vector<std::string> frozen_weights(const Graph& graph) {
  std::vector<std::string> names;
  for (const Weight& weight : graph.weights()) {
    if (weight.is_frozen) names.push_back(weight.name);
  }
  return names;
}

}  // namespace scull
