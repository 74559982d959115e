#include "scull/models/model.h"

#include <algorithm>
#include <utility>

#include "scull/graph/ops/sources.h"

namespace scull {
namespace {

Type type_of(const Field& field) {
  return {{batch_dim(), field.width},
          field.kind == Field::Kind::kIds ? Element::kId : Element::kReal};
}

bool is_sound(const Schema& schema) {
  const auto fits = [&](const Slot& slot) {
    return slot.field < schema.fields.size() && slot.offset >= 0 && slot.width >= 1 &&
           slot.offset <= schema.fields[slot.field].width - slot.width;
  };
  const auto has_values = [](const Field& field) {
    return field.width >= 1 && (field.kind != Field::Kind::kIds || field.id_count >= 1);
  };
  return !schema.slots.empty() && std::ranges::all_of(schema.slots, fits) &&
         std::ranges::all_of(schema.fields, has_values) &&
         schema.fields[kLabelField].kind == Field::Kind::kLabel;
}

}  // namespace

void check_consistent(const Model& model) {
  if (!is_sound(model.schema)) fail("the schema's slots do not fit its fields");
  const Graph& graph = model.graph;
  const auto field_of = [&](const Node& input) -> const Field& {
    return model.schema.fields[model.schema.field_index(input.attributes.text("name"))];
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (node.is("input") && node.type != type_of(field_of(node))) {
      fail("the input '{}' does not have its field's type", field_of(node).name);
    }
    if (!node.is("lookup")) continue;
    const Weight& table = graph.weight(node.attributes.text("table"));
    if (std::cmp_greater(field_of(graph.node(node.inputs[0])).id_count, table.shape[0].size)) {
      fail("the table '{}' is smaller than its field's ids", table.name);
    }
  }
  for (const char* name : {"score", "loss", "objective"}) {
    if (graph.node(graph.output(name)).type != Type{{batch_dim(), 1}}) {
      fail("the output '{}' must be one number per row", name);
    }
  }
}

RowInputs declare_inputs(Model& model, Schema schema) {
  model.schema = std::move(schema);
  const auto input = [&](size_t index) {
    const Field& field = model.schema.fields.at(index);
    return ops::input(model.graph, field.name, type_of(field));
  };
  return {input(0), input(1), input(2)};
}

}  // namespace scull
