#include "scull/graph/ops/sources.h"

#include "scull/graph/op.h"

namespace scull::ops {
namespace {

const Op& kInput = Ops::add({
    .name = "input",
    .signature = "",
    .type =
        [](const Operands& in) {
          const int64_t element = in.attributes.integer("element");
          in.require(!in.attributes.text("name").empty(), "it needs a name");
          in.require(element >= 0 && element <= static_cast<int64_t>(Element::kIndex),
                     "the element type is unknown");
          return Type{in.attributes.shape("shape"), static_cast<Element>(element)};
        },
});

const Op& kParameter = Ops::add({
    .name = "parameter",
    .signature = "",
    .type =
        [](const Operands& in) {
          const Weight& weight = in.graph.weight(in.attributes.text("name"));
          in.require(weight.kind != Weight::Kind::kTable, "a table is read by lookup");
          return Type{weight.shape};
        },
});

// It has no gradient and no kernel, since `lower_lookups` replaces it first.
const Op& kLookup = Ops::add({
    .name = "lookup",
    .signature = "k",
    .type =
        [](const Operands& in) {
          const Weight& table = in.graph.weight(in.attributes.text("table"));
          in.require(table.kind == Weight::Kind::kTable, "the weight must be a table");
          in.require(in[0].node().is("input") &&
                         (symbol_of(in.shape(0)) == kBatch || in.shape(0).size() == 1),
                     "the ids must be an input with a row per example, or a plain list");
          Shape shape = in.shape(0);
          shape.push_back(table.shape[1]);
          return Type{shape};
        },
});

}  // namespace

Value input(Graph& graph, const std::string& name, const Type& type) {
  return graph.add(
      kInput, {},
      {{"name", name}, {"shape", type.shape}, {"element", static_cast<int64_t>(type.element)}});
}

Value parameter(Graph& graph, const Weight& weight) {
  graph.declare(weight);
  return declared_parameter(graph, weight.name);
}

Value declared_parameter(Graph& graph, const std::string& name) {
  return graph.add(kParameter, {}, {{"name", name}});
}

Value lookup(const std::string& table, Value ids) {
  return ids.graph().add(kLookup, {ids}, {{"table", table}});
}

std::string_view weight_read(const Node& node) {
  if (node.op == &kParameter) return node.attributes.text("name");
  if (node.op == &kLookup) return node.attributes.text("table");
  return {};
}

}  // namespace scull::ops
