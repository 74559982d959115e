#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scull/base/error.h"
#include "scull/graph/shape.h"
#include "scull/graph/weights.h"

namespace scull {

class Graph;
struct Op;

/// A node's position in its graph. Inputs always come before their users.
using NodeId = int;

/// The fixed arguments of a node. A getter throws an `InputError` if the name or type is wrong,
/// since attributes may come from a file.
struct Attributes {
  using Entry = std::variant<int64_t, double, std::string, std::vector<int64_t>, Shape>;

  std::map<std::string, Entry, std::less<>> entries;

  Attributes() = default;
  Attributes(std::initializer_list<std::pair<const std::string, Entry>> list) : entries(list) {}

  int64_t integer(std::string_view name) const { return get<int64_t>(name); }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name) const { return get<double>(name); }
  const std::string& text(std::string_view name) const { return get<std::string>(name); }
  const Shape& shape(std::string_view name) const { return get<Shape>(name); }
  const std::vector<int64_t>& integers(std::string_view name) const {
    return get<std::vector<int64_t>>(name);
  }

  bool operator==(const Attributes&) const = default;

 private:
  template <typename T>
  const T& get(std::string_view name) const {
    const auto found = entries.find(name);
    const T* value = found == entries.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) fail("the attribute '{}' is missing or has the wrong type", name);
    return *value;
  }
};

struct Node {
  const Op* op = nullptr;
  std::vector<NodeId> inputs;
  Attributes attributes;
  Type type;

  bool is(std::string_view op_name) const;
};

/// The result of a node, for building further nodes. Valid until its graph moves or ends.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const { return *graph_; }
  NodeId id() const { return id_; }

  const Node& node() const;
  const Attributes& attributes() const { return node().attributes; }
  const Shape& shape() const { return node().type.shape; }
  /// The size of a dimension, without its symbol.
  int64_t size(size_t axis) const { return shape().at(axis).size; }
  Value input(size_t index) const { return {*graph_, node().inputs.at(index)}; }
  std::vector<Value> inputs() const;

 private:
  Graph* graph_ = nullptr;
  NodeId id_ = -1;
};

/// What a model computes: nodes in order of use, the weights that they read, and named outputs.
/// An entry point (training, scoring) is a choice of outputs.
class Graph {
 public:
  /// Checks the operands and appends a node, or returns an identical one that already exists.
  Value add(const Op& op, std::span<const Value> inputs, Attributes attributes = {});
  Value add(const Op& op, std::initializer_list<Value> inputs, Attributes attributes = {}) {
    return add(op, std::span(inputs.begin(), inputs.size()), std::move(attributes));
  }

  /// Throws if the name is taken.
  void declare(Weight weight);
  void set_output(const std::string& name, Value value) { outputs_[name] = value.id(); }

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  /// The reference stays valid while nodes are added.
  const Node& node(NodeId id) const { return nodes_[id]; }
  const std::map<std::string, NodeId>& outputs() const { return outputs_; }
  NodeId output(const std::string& name) const;
  Value output_value(const std::string& name) { return {*this, output(name)}; }

  const std::vector<Weight>& weights() const { return weights_; }
  std::vector<Weight>& weights() { return weights_; }
  bool has_weight(std::string_view name) const;
  const Weight& weight(std::string_view name) const;

 private:
  std::deque<Node> nodes_;
  std::vector<Weight> weights_;
  std::map<std::string, NodeId> outputs_;
};

/// A line per node, for people to read.
std::string to_string(const Graph& graph);

}  // namespace scull
