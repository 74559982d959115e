#include "scull/models/model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "scull/base/text.h"
#include "scull/data/matching.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/gradient.h"
#include "scull/graph/passes/training_form.h"
#include "scull/models/catalogue.h"
#include "scull/nn/matching_head.h"

namespace scull {
namespace {

Type type_of(const Field& field) {
  return {{batch_dim(), field.width},
          field.kind == Field::Kind::kIds ? Element::kId : Element::kReal};
}

bool is_sound_list(const Schema& schema, const Slot& list) {
  const Field& field = schema.fields[list.field];
  const std::optional<size_t> mask = schema.find_field(mask_field(field.name));
  return field.kind == Field::Kind::kIds && list.width == field.width &&
         std::ranges::count(schema.slots, list.field, &Slot::field) == 1 &&
         (!mask || (schema.fields[*mask].kind == Field::Kind::kNumbers &&
                    schema.fields[*mask].width == field.width));
}

bool is_sound(const Schema& schema) {
  const auto fits = [&](const Slot& slot) {
    return slot.field < schema.fields.size() && slot.offset >= 0 && slot.width >= 1 &&
           slot.offset <= schema.fields[slot.field].width - slot.width &&
           (!slot.is_list || is_sound_list(schema, slot));
  };
  if (schema.features) return schema == schema_of(*schema.features);
  const auto has_values = [](const Field& field) {
    return field.width >= 1 && (field.kind != Field::Kind::kIds || field.id_count >= 1);
  };
  return !schema.slots.empty() && std::ranges::all_of(schema.slots, fits) &&
         std::ranges::all_of(schema.fields, has_values) &&
         schema.fields[kLabelField].kind == Field::Kind::kLabel &&
         schema.fields[kLabelField].width == std::ssize(schema.label().parts());
}

bool are_tasks_sound(const Label& label) {
  const auto has_one_score = [](const Label& task) {
    return task.task == Task::kBinary || task.task == Task::kRegression;
  };
  return label.task != Task::kMultitask ||
         (!label.tasks.empty() && std::ranges::all_of(label.tasks, has_one_score));
}

/// Plans bind memory by name, so one name for two things would give one of them the wrong size.
void check_names(const Model& model) {
  std::set<std::string_view> taken{kLossScale, kDropoutKeys, kRowNumbers, kItemNumbers,
                                   kLogItemFrequencies};
  const auto claim = [&](const std::string& name) {
    if (name.starts_with("index:") || drawn::is_input(name) || !taken.insert(name).second) {
      fail("the name {} stands for two things", quote(name));
    }
  };
  for (const Field& field : model.schema.fields) claim(field.name);
  for (const Weight& weight : model.graph.weights()) claim(weight.name);
}

void check_input(const Model& model, const Node& input) {
  const std::string& name = input.attributes.text("name");
  const bool is_about_items =
      !model.item_fields.empty() &&
      (name == kRowNumbers || name == kItemNumbers || name == kLogItemFrequencies);
  const Field field =
      is_about_items ? Field{name} : model.schema.fields[model.schema.field_index(name)];
  if (input.type != type_of(field)) fail("the input '{}' does not have its field's type", name);
}

void check_table(const Weight& table, const Schema& schema, const Field& field) {
  const bool is_list = std::ranges::any_of(schema.slots, [&](const Slot& slot) {
    return slot.is_list && &schema.fields[slot.field] == &field;
  });
  if (is_list && table.padding_id != kNoId) {
    fail("the table {} is read with lists, and does not skip their padding", quote(table.name));
  }
  if (table.growth) {
    if (table.shape[0] == Dim(1)) return;
    fail("the table {} grows, and so must have the shape [1, width]", quote(table.name));
  }
  if (field.id_count == 0 || std::cmp_greater(field.id_count, table.shape[0].size)) {
    fail("the table '{}' is smaller than its field's ids", table.name);
  }
}

void check_matching(const Model& model) {
  if (!has_matching_fields(model.schema) ||
      model.graph.node(model.graph.output(nn::kNegativeScores)).type !=
          type_of(model.schema.fields[kPresenceField])) {
    fail("a model without a label must have a score for each of a row's negatives");
  }
}

}  // namespace

void check_consistent(const Model& model) {
  if (!is_sound(model.schema)) fail("the schema's slots do not fit its fields");
  if (!are_tasks_sound(model.schema.label())) fail("each task must be binary or a regression");
  check_names(model);
  const Graph& graph = model.graph;
  const auto field_of = [&](const Node& input) -> const Field& {
    return model.schema.fields[model.schema.field_index(input.attributes.text("name"))];
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    const Node& source = node.is("lookup") ? graph.node(node.inputs[0]) : node;
    if (source.is("input") && drawn::is_input(source.attributes.text("name"))) continue;
    if (node.is("input")) check_input(model, node);
    if (node.is("lookup")) {
      check_table(graph.weight(node.attributes.text("table")), model.schema,
                  field_of(graph.node(node.inputs[0])));
    }
  }
  if (model.schema.label().task == Task::kMatching) check_matching(model);
  check_catalogue(model);
  for (const std::string name : {"score", "loss", "objective"}) {
    if (name != "score" && !graph.outputs().contains(name)) continue;  // It was cut off.
    const int64_t losses = name == "loss" ? std::ssize(model.schema.label().parts()) : 1;
    const int64_t width = name == "score" ? model.schema.score_width() : losses;
    if (graph.node(graph.output(name)).type != Type{{batch_dim(), width}}) {
      fail("the output '{}' must be one number per {}", name,
           width == 1 ? "row" : "row and class or task");
    }
  }
}

Form form_of(const Settings& settings, const Model& model) {
  const ModelDefinition* definition = Registry<ModelDefinition>::find(model.name);
  const bool has_choice =
      definition != nullptr && definition->form_18.exists() && !model.schema.features;
  return has_choice && settings.text(kFormKey) == "1.8" ? Form::k18 : Form::k2x;
}

const ModelDefinition* find_model_named(std::string_view name) {
  std::string plain = to_lower(name);
  if (const ModelDefinition* found = Registry<ModelDefinition>::find(plain)) return found;
  std::ranges::replace(plain, '-', '_');
  return Registry<ModelDefinition>::find(plain);
}

Value field_input(Model& model, std::string_view name) {
  const Field& field = model.schema.fields[model.schema.field_index(name)];
  return ops::input(model.graph, field.name, type_of(field));
}

Value label_input(Model& model) {
  return field_input(model, model.schema.fields[kLabelField].name);
}

Value weight_input(Model& model) {
  return model.schema.find_field(kWeightField) ? field_input(model, kWeightField) : Value();
}

Value with_row_weights(Model& model, Value objective) {
  const Value weights = weight_input(model);
  return weights ? objective * weights : objective;
}

RowInputs declare_inputs(Model& model, Schema schema) {
  model.schema = std::move(schema);
  const auto input = [&](size_t index) {
    return field_input(model, model.schema.fields.at(index).name);
  };
  return {input(0), input(1), input(2)};
}

}  // namespace scull
