#include "scull/models/own/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/graph/op.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/rewrite.h"

namespace scull::own {
namespace {

using Follows = std::function<bool(NodeId id, size_t input)>;

/// The nodes that an output depends on, by the inputs that are to be followed.
std::vector<const Node*> sources_of(const Graph& graph, const std::string& output,
                                    const Follows& follows = nullptr) {
  std::vector<bool> is_reached(graph.size());
  is_reached[graph.output(output)] = true;
  std::vector<const Node*> nodes;
  for (NodeId id = graph.output(output); id >= 0; --id) {
    if (!is_reached[id]) continue;
    const Node& node = graph.node(id);
    nodes.push_back(&node);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!follows || follows(id, input)) is_reached[node.inputs[input]] = true;
    }
  }
  return nodes;
}

std::set<std::string> weights_of(const std::vector<const Node*>& nodes) {
  std::set<std::string> names;
  for (const Node* node : nodes) names.emplace(ops::weight_read(*node));
  names.erase("");
  return names;
}

/// A mask or a condition, for one, passes no gradient on.
std::set<std::string> weights_with_gradients(const Graph& graph) {
  Graph scratch = expand_fused(graph, [](const Op& op) { return op.gradient != nullptr; });
  return weights_of(sources_of(scratch, "objective", [&](NodeId id, size_t input) {
    const Value result(scratch, id);
    const auto gradient = result.node().op->gradient;
    return gradient != nullptr && result.input(input).node().type.element == Element::kReal &&
           gradient(result, result, input);
  }));
}

void check_score(const Model& model) {
  const Graph& graph = model.graph;
  const auto has_rows = [](const Node& node) { return symbol_of(node.type.shape) == kBatch; };
  for (const Node* node : sources_of(graph, "score")) {
    if (node->is("input") &&
        node->attributes.text("name") == model.schema.fields[kLabelField].name) {
      fail("the score depends on the label, which only the loss may read");
    }
    const auto is_of_rows = [&](NodeId input) { return has_rows(graph.node(input)); };
    if (!has_rows(*node) && std::ranges::any_of(node->inputs, is_of_rows)) {
      fail("the score depends on other rows of the batch, through {}", node->op->name);
    }
  }
}

std::string attribute_text(const Attributes::Entry& entry) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, Shape>) {
          return to_string(value);
        } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
          return fmt::format("{}", fmt::join(value, ","));
        } else {
          return fmt::format("{}", value);
        }
      },
      entry);
}

}  // namespace

std::vector<std::string> idle_weights(const Graph& graph) {
  const std::set<std::string> trained = weights_with_gradients(graph);
  std::set<std::string> read = weights_of(sources_of(graph, "objective"));
  read.merge(weights_of(sources_of(graph, "score")));
  std::vector<std::string> idle;
  for (const Weight& weight : graph.weights()) {
    if (!(weight.is_frozen ? read : trained).contains(weight.name)) idle.push_back(weight.name);
  }
  return idle;
}

void complete(Model& model) {
  if (model.graph.outputs().empty()) {
    fail("the model {} has no outputs. End it with Ranker::finish", model.name);
  }
  model.graph = rewrite(model.graph, nullptr);
  check_consistent(model);
  check_score(model);
  if (const std::vector<std::string> idle = idle_weights(model.graph); !idle.empty()) {
    fail("no gradient of the loss reaches the weight {}, so it cannot be trained", quote(idle[0]));
  }
  if (std::ranges::all_of(model.graph.weights(), &Weight::is_frozen)) {
    fail("the model has no weight to train");
  }
}

std::string fingerprint(const Model& model) {
  Checksum sum;
  const auto add = [&](const auto&... parts) { (sum.add(fmt::format("{}\n", parts)), ...); };
  add(model.sums_loss);
  for (const Slot& slot : model.schema.slots) {
    add(slot.name, slot.field, slot.offset, slot.width, slot.is_list);
  }
  const Graph& graph = model.graph;
  for (const Weight& weight : graph.weights()) {
    add(weight.name, static_cast<int>(weight.kind), to_string(weight.shape),
        static_cast<int>(weight.initializer.kind), weight.initializer.scale, weight.penalty.l1,
        weight.penalty.l2, weight.padding_id.has_value(), weight.padding_id.value_or(0),
        weight.is_frozen);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    add(node.op->name, fmt::format("{}", fmt::join(node.inputs, ",")));
    for (const auto& [name, entry] : node.attributes.entries) add(name, attribute_text(entry));
  }
  for (const auto& [name, id] : graph.outputs()) add(name, id);
  return sum.hex();
}

}  // namespace scull::own
