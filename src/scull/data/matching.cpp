#include "scull/data/matching.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/text.h"

namespace scull {
namespace {

Schema schema_with(const std::array<Field, 3>& texts, int64_t negatives) {
  Schema schema;
  schema.fields.push_back({"label", Field::Kind::kLabel});
  for (const Field& text : texts) schema.add_slot(text);
  schema.slots.back().is_optional = true;
  schema.fields.push_back({"has_negatives", Field::Kind::kNumbers, negatives});
  return schema;
}

template <typename T>
uint64_t hash_of_row(const std::vector<T>& values, int64_t width, int64_t row) {
  return xxh3({reinterpret_cast<const char*>(values.data() + row * width), width * sizeof(T)});
}

}  // namespace

Schema vector_matching_schema(int64_t width, int64_t negatives) {
  const auto text = [](size_t index, int64_t numbers) {
    return Field{std::string(kVectorSlots[index]), Field::Kind::kNumbers, numbers};
  };
  return schema_with({text(0, width), text(1, width), text(2, negatives * width)}, negatives);
}

Schema token_matching_schema(uint64_t id_count, const std::array<int64_t, 3>& lengths,
                             bool are_lists) {
  const auto text = [&](const char* name, size_t index) {
    return Field{name, Field::Kind::kIds, lengths[index], id_count};
  };
  Schema schema = schema_with({text("query", 0), text("title_pos", 1), text("title_neg", 2)}, 1);
  for (size_t index = 0; index < schema.slots.size(); ++index) {
    Slot& slot = schema.slots[index];
    if (are_lists)
      schema.fields.push_back({mask_field(slot.name), Field::Kind::kNumbers, slot.width});
    slot.name = std::to_string(index);
    slot.is_list = are_lists;
  }
  return schema;
}

bool has_matching_fields(const Schema& schema) {
  return schema.fields.size() > kPresenceField &&
         schema.fields[kPresenceField].kind == Field::Kind::kNumbers;
}

int64_t count_rows_with_negatives(const Batch& batch) {
  const Column& presence = batch.columns[kPresenceField];
  int64_t count = 0;
  for (int64_t row = 0; row < batch.rows; ++row) {
    if (presence.numbers[row * presence.width] > 0) ++count;
  }
  return count;
}

void check_negatives(const Schema& schema, const Batch& batch, const std::string& path,
                     bool is_first_batch) {
  if (schema.label().task != Task::kMatching) return;
  const int64_t complete = count_rows_with_negatives(batch);
  if (complete == batch.rows) return;
  if (complete == 0 && is_first_batch) {
    fail("{}: the first rows have no negative, in the slot {}. Only rows to score can do without",
         path, quote(schema.slots.back().name));
  }
  log::warn_once(fmt::format("{}: some rows have no negative, and so teach nothing", path));
}

uint64_t query_key(const Batch& batch, int64_t row) {
  const Column& query = batch.columns[kQueryField];
  return query.holds_ids ? hash_of_row(query.ids, query.width, row)
                         : hash_of_row(query.numbers, query.width, row);
}

}  // namespace scull
