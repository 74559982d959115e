#include "scull/data/schema.h"

#include <algorithm>

#include "scull/base/error.h"

namespace scull {
namespace {

constexpr size_t kIdsField = 1;
constexpr size_t kNumbersField = 2;

std::vector<Field> label_ids_numbers(int64_t ids, uint64_t id_count, int64_t numbers) {
  return {{"label", Field::Kind::kLabel},
          {"ids", Field::Kind::kIds, ids, id_count},
          {"numbers", Field::Kind::kNumbers, numbers}};
}

void add_label(const Label& label, Schema& schema) {
  schema.fields.push_back({"label", Field::Kind::kLabel, std::ssize(label.parts())});
  for (const Label& part : label.parts()) {
    schema.slots.push_back({part.column, kLabelField, std::ssize(schema.slots)});
  }
}

}  // namespace

Slot& Schema::add_slot(Field field) {
  slots.push_back({field.name, fields.size(), 0, field.width});
  fields.push_back(std::move(field));
  return slots.back();
}

const FeatureSet& Schema::feature_set() const {
  SCULL_ASSERT(features.has_value());
  return *features;
}

int64_t Schema::row_bytes() const {
  int64_t bytes = 0;
  for (const Field& field : fields) {
    bytes += field.width * static_cast<int64_t>(field.kind == Field::Kind::kIds ? sizeof(uint64_t)
                                                                                : sizeof(float));
  }
  return bytes;
}

const Label& Schema::label() const {
  static const Label kClick;
  static const Label kMatching{.task = Task::kMatching};
  if (features) return features->label;
  if (slot_label) return *slot_label;
  const bool is_filled = std::ranges::find(slots, kLabelField, &Slot::field) != slots.end();
  return is_filled || slots.empty() ? kClick : kMatching;
}

int64_t Schema::score_width() const {
  if (label().task == Task::kMultitask) return std::ssize(label().tasks);
  return label().task == Task::kMulticlass ? std::max<int64_t>(std::ssize(label().classes), 2) : 1;
}

std::optional<size_t> Schema::find_field(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) return std::nullopt;
  return found - fields.begin();
}

size_t Schema::field_index(std::string_view name) const {
  const std::optional<size_t> index = find_field(name);
  if (!index) fail("the schema has no field named '{}'", name);
  return *index;
}

Schema schema_of(FeatureSet features) {
  using Kind = Field::Kind;
  Schema schema;
  const auto add = [&](const std::string& slot, Field field) {
    schema.add_slot(std::move(field)).name = slot;
  };
  const Label& label = features.label;
  add_label(label, schema);
  if (!label.weight_column.empty()) add(label.weight_column, {std::string(kWeightField)});
  if (!label.time_column.empty()) add(label.time_column, {std::string(kTimeField), Kind::kIds});
  for (const Feature& feature : features.features) {
    const int64_t width = std::max<int64_t>(feature.width, 1);
    if (!feature.has_ids()) {
      add(feature.name, {feature.field(), Kind::kNumbers, width});
      continue;
    }
    const Vocabulary& vocabulary = features.vocabulary_of(feature);
    const auto id_count = static_cast<uint64_t>(vocabulary.grows() ? 0 : vocabulary.rows());
    add(feature.name, {feature.field(), Kind::kIds, width, id_count});
    if (feature.is_list()) add(feature.name, {feature.factors_field(), Kind::kNumbers, width});
  }
  schema.features = std::move(features);
  return schema;
}

Label numbered_classes(int64_t count) {
  Label label{.column = "label", .task = Task::kMulticlass};
  for (int64_t number = 0; number < count; ++number)
    label.classes.push_back(std::to_string(number));
  return label;
}

Schema multitask_slot_schema(const std::vector<std::string>& task_names) {
  Schema schema;
  Label& label = schema.slot_label.emplace();
  label.task = Task::kMultitask;
  for (const std::string& name : task_names) {
    Label& task = label.tasks.emplace_back();
    task.name = task.column = name;
  }
  add_label(label, schema);
  return schema;
}

std::vector<int64_t> list_widths(const Schema& schema) {
  std::vector<int64_t> widths;
  for (const Slot& slot : schema.slots) {
    if (slot.is_list) widths.push_back(slot.width);
  }
  return widths;
}

Schema with_list_widths(Schema schema, const std::vector<int64_t>& widths) {
  SCULL_ASSERT(widths.size() == list_widths(schema).size());
  auto width = widths.begin();
  for (Slot& slot : schema.slots) {
    if (!slot.is_list) continue;
    Field& field = schema.fields[slot.field];
    field.width = slot.width = *width++;
    if (const auto mask = schema.find_field(mask_field(field.name))) {
      schema.fields[*mask].width = slot.width;
    }
  }
  return schema;
}

Schema criteo_slot_schema(int64_t id_slots, uint64_t id_count, int64_t numbers) {
  Schema schema{label_ids_numbers(id_slots, id_count, numbers),
                {{"click", kLabelField}, {"dense_feature", kNumbersField, 0, numbers}}};
  for (int64_t slot = 0; slot < id_slots; ++slot) {
    schema.slots.push_back({std::to_string(slot + 1), kIdsField, slot});
  }
  return schema;
}

Schema feat_slot_schema(int64_t width, uint64_t id_count) {
  return {label_ids_numbers(width, id_count, width),
          {{"label", kLabelField},
           {"feat_idx", kIdsField, 0, width},
           {"feat_value", kNumbersField, 0, width}}};
}

}  // namespace scull
