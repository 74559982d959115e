#include "scull/onnx/translator.h"

#include <algorithm>
#include <list>

#include "scull/backend/plan.h"
#include "scull/base/text.h"
#include "scull/graph/passes/rewrite.h"

namespace scull::onnx {
namespace {

/// Sets the values of the constants that are the graph's outputs.
void evaluate(const Graph& graph, const Translator::Weights& weights, Network& network) {
  const std::unique_ptr<Plan> plan =
      make_reference_backend()->compile(graph, {.precision = Precision::kFloat64});
  std::list<std::vector<double>> widened;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph.node(id).is("parameter")) continue;
    const std::string& name = graph.node(id).attributes.text("name");
    const std::span<const float> values = weights(name);
    plan->bind(name, widened.emplace_back(values.begin(), values.end()).data());
  }
  plan->run();
  for (const auto& [name, id] : graph.outputs()) {
    const auto* exact = static_cast<const double*>(plan->output(name));
    const std::vector<float> values(exact, exact + product(graph.node(id).type.shape).size);
    Constant& constant = network.constants.at(name);
    constant = Constant::of(DataType::kFloat, constant.shape, std::span(values));
  }
}

}  // namespace

Translator::Translator(int opset, int64_t batch, bool is_plain, Sources sources)
    : Builder(opset, batch), is_plain_(is_plain), sources_(std::move(sources)) {}

void Translator::translate(Graph& graph, const std::vector<std::string>& outputs) {
  graph_ = &graph;
  // In order, so that a deep graph needs no deep stack.
  for (NodeId id = 0, given = graph.size(); id < given; ++id) {
    if (graph.node(id).type.element == Element::kReal) (*this)(Value(graph, id));
  }
  for (const std::string& name : outputs) {
    const Value value = graph.output_value(name);
    Port port{name};
    for (const Dim& dim : value.shape()) {
      port.shape.push_back(dim.is_fixed() ? Port::Size(dim.size) : rows(dim.size));
    }
    output((*this)(value), std::move(port));
  }
}

Term Translator::operator()(Value value) {
  if (const auto found = terms_.find(value.id()); found != terms_.end()) return found->second;
  Term term = translate_node(value);
  terms_[value.id()] = term;
  return term;
}

std::vector<Term> Translator::operands(Value node) {
  std::vector<Term> terms;
  std::ranges::transform(node.inputs(), std::back_inserter(terms), std::ref(*this));
  return terms;
}

Term Translator::translate_node(Value value) {
  const Node& node = value.node();
  if (is_constant(value)) {
    Term name = constant(node.is("parameter") ? node.attributes.text("name") : "folded",
                         {DataType::kFloat, sizes(value.shape())});
    folded_[name] = value.id();
    return name;
  }
  const Rule* rule = Registry<Rule>::find(node.op->name);
  if (rule != nullptr && rule->translate != nullptr) {
    if (Term term = rule->translate(*this, value); !term.empty()) return term;
  }
  if (node.op->composition == nullptr) {
    fail("the model scores with the operator {}, which has no form in ONNX", quote(node.op->name));
  }
  const std::vector<Value> inputs = value.inputs();
  return (*this)(node.op->composition({*node.op, value.graph(), inputs, node.attributes}));
}

bool Translator::is_constant(Value value) {
  while (std::ssize(is_constant_) <= value.id()) {
    const Node& node = value.graph().node(static_cast<NodeId>(is_constant_.size()));
    is_constant_.push_back(!node.is("input") && symbol_of(node.type.shape).empty() &&
                           std::ranges::all_of(node.inputs, [&](NodeId input) -> bool {
                             return is_constant_[input];
                           }));
  }
  return is_constant_[value.id()];
}

std::vector<int64_t> Translator::sizes(const Shape& shape) const {
  std::vector<int64_t> all;
  all.reserve(shape.size());
  for (const Dim& dim : shape) {
    all.push_back(dim.is_fixed() ? dim.size : (batch() > 0 ? dim.size * batch() : -1));
  }
  return all;
}

Network Translator::finish(const Weights& weights) {
  Network network = Builder::finish();
  if (!weights) return network;
  std::vector<std::string> computed;
  for (const auto& [name, id] : folded_) {
    const auto constant = network.constants.find(name);
    if (constant == network.constants.end()) continue;
    const Node& node = graph_->node(id);
    if (node.is("parameter")) {
      constant->second = Constant::of(DataType::kFloat, constant->second.shape,
                                      weights(node.attributes.text("name")));
    } else {
      graph_->set_output(name, Value(*graph_, id));
      computed.push_back(name);
    }
  }
  if (!computed.empty()) evaluate(select_outputs(*graph_, computed), weights, network);
  return network;
}

}  // namespace scull::onnx
