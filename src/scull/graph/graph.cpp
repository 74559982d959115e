#include "scull/graph/graph.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/graph/op.h"

namespace scull {

bool Node::is(std::string_view op_name) const { return op->name == op_name; }

const Node& Value::node() const { return graph_->node(id_); }

std::vector<Value> Value::inputs() const {
  std::vector<Value> all;
  all.reserve(node().inputs.size());
  for (const NodeId input : node().inputs) all.emplace_back(*graph_, input);
  return all;
}

Value Graph::add(const Op& op, std::span<const Value> inputs, Attributes attributes) {
  Node node{.op = &op, .attributes = std::move(attributes)};
  for (const Value& input : inputs) {
    SCULL_ASSERT(&input.graph() == this);
    node.inputs.push_back(input.id());
  }
  // A twin would come after its inputs.
  const NodeId earliest = inputs.empty() ? 0 : std::ranges::max(node.inputs) + 1;
  const auto twin = std::find_if(nodes_.begin() + earliest, nodes_.end(), [&](const Node& old) {
    return old.op == &op && old.inputs == node.inputs && old.attributes == node.attributes;
  });
  if (twin != nodes_.end()) return {*this, static_cast<NodeId>(twin - nodes_.begin())};
  node.type = Operands{op, *this, inputs, node.attributes}.result_type();
  nodes_.push_back(std::move(node));
  return {*this, size() - 1};
}

void Graph::declare(Weight weight) {
  if (has_weight(weight.name)) fail("two weights are named {}", quote(weight.name));
  const auto is_size = [](const Dim& dim) { return dim.is_fixed() && dim.size >= 1; };
  const bool is_table = weight.kind == Weight::Kind::kTable;
  if (weight.shape.empty() || !std::ranges::all_of(weight.shape, is_size) ||
      (is_table && weight.shape.size() != 2)) {
    fail("the weight {} cannot have the shape {}", quote(weight.name), to_string(weight.shape));
  }
  weights_.push_back(std::move(weight));
}

NodeId Graph::output(const std::string& name) const {
  const auto found = outputs_.find(name);
  if (found == outputs_.end()) fail("the graph has no output named {}", quote(name));
  return found->second;
}

bool Graph::has_weight(std::string_view name) const {
  return std::ranges::count(weights_, name, &Weight::name) > 0;
}

const Weight& Graph::weight(std::string_view name) const {
  const auto found = std::ranges::find(weights_, name, &Weight::name);
  if (found == weights_.end()) fail("the graph has no weight named {}", quote(name));
  return *found;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    std::vector<std::string> arguments;
    for (const auto& entry : node.attributes.entries) {
      if (const auto* name = std::get_if<std::string>(&entry.second)) arguments.push_back(*name);
    }
    for (const NodeId input : node.inputs) arguments.push_back(fmt::format("%{}", input));
    text += fmt::format("%{} = {}({}) {}\n", id, node.op->name, join(arguments),
                        to_string(node.type.shape));
  }
  for (const auto& [name, id] : graph.outputs()) text += fmt::format("{} = %{}\n", name, id);
  return text;
}

}  // namespace scull
