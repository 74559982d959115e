#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scull/graph/op.h"
#include "scull/onnx/builder.h"

namespace scull::onnx {

class Translator;

/// How one of Scull's operators is written in ONNX. An operator with a composition needs none.
struct Rule {
  std::string_view name;
  /// May add nodes to the graph, and translate those. An empty term leaves the node to its
  /// composition. Null for an operator that no scoring graph has.
  Term (*translate)(Translator& onnx, Value node) = nullptr;
};

/// Turns a graph's values into a network's terms. What depends on weights alone becomes a constant.
class Translator : public Builder {
 public:
  /// Gives the term of an `input` of reals, or of a `lookup`.
  using Sources = std::function<Term(Value)>;
  /// Gives the values of a dense weight. They need last only until the next call.
  using Weights = std::function<std::span<const float>(const std::string& name)>;

  Translator(int opset, int64_t batch, bool is_plain, Sources sources);

  /// As `ExportOptions::is_plain`.
  bool is_plain() const { return is_plain_; }

  /// Adds the graph's outputs of these names. Call it once, with a graph that lasts until `finish`.
  void translate(Graph& graph, const std::vector<std::string>& outputs);

  Term operator()(Value value);
  /// The terms of the node's inputs.
  std::vector<Term> operands(Value node);
  /// Whether it depends on weights alone.
  bool is_constant(Value value);
  /// For a `Reshape`: -1 stands for a number of rows that is free.
  std::vector<int64_t> sizes(const Shape& shape) const;

  Term source(Value node) const { return sources_(node); }

  /// Works the constants out, in double. Without `weights`, they get shapes and no values.
  Network finish(const Weights& weights);

 private:
  Term translate_node(Value value);

  bool is_plain_;
  Sources sources_;
  Graph* graph_ = nullptr;
  std::map<NodeId, Term> terms_;
  std::vector<bool> is_constant_;
  std::map<Term, NodeId> folded_;
};

}  // namespace scull::onnx
