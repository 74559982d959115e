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

}  // namespace

size_t Schema::field_index(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) fail("the schema has no field named '{}'", name);
  return found - fields.begin();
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
