#include "scull/models/rank/slot_inputs.h"

#include <algorithm>
#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/rank/keys.h"
#include "scull/models/slot_keys.h"
#include "scull/nn/layers.h"

namespace scull::rank {

IndexInputs::IndexInputs(const Settings& settings, Model& model)
    : rows_(settings.integer(kRows) + 1),
      inputs_(declare_inputs(model, feat_slot_schema(settings.integer(kFields), rows_))) {}

Value IndexInputs::vectors(int64_t width, std::optional<Initializer> initializer) const {
  const Value rows = nn::embedding(
      {.name = "ids.vectors",
       .shape = {rows_, width},
       .initializer = initializer.value_or(Initializer::truncated_normal(0.1 / std::sqrt(width))),
       .padding_id = 0},
      inputs_.ids);
  return rows * ops::reshape(inputs_.numbers, {batch_dim(), field_count(), 1});
}

Value IndexInputs::linear(double l1) const {
  const Value weights = nn::embedding({.name = "ids.linear",
                                       .shape = {rows_, 1},
                                       .initializer = Initializer::truncated_normal(0.1),
                                       .penalty = {.l1 = l1},
                                       .padding_id = 0},
                                      inputs_.ids);
  return ops::sum_per_row(ops::flatten_rows(weights) * inputs_.numbers);
}

ListInputs declare_lists(Model& model, const DeclaredSlots& slots, std::vector<Weight> tables) {
  SCULL_ASSERT(tables.size() + 1 == slots.sparse.size());
  Schema& schema = model.schema;
  schema.fields.push_back({"label", Field::Kind::kLabel});
  schema.slots.push_back({slots.sparse[0], kLabelField});

  std::vector<Value> sums;
  for (Weight& table : tables) {
    const size_t field = schema.fields.size();
    const uint64_t id_count = table.growth ? kNoId : table.shape[0].size;
    schema.fields.push_back({fmt::format("list.{}", field), Field::Kind::kIds, 1, id_count});
    schema.slots.push_back({.name = slots.sparse[field], .field = field, .is_list = true});
    table.kind = Weight::Kind::kTable;
    table.padding_id = kNoId;
    if (!model.graph.has_weight(table.name)) model.graph.declare(table);
    const Value rows = ops::lookup(table.name, field_input(model, schema.fields[field].name));
    sums.push_back(ops::flatten_rows(ops::sum(rows, 1)));
  }

  int64_t numbers = 0;
  for (const DeclaredSlots::Dense& slot : slots.dense) {
    schema.slots.push_back({slot.name, schema.fields.size(), numbers, slot.width});
    numbers += slot.width;
  }
  if (numbers > 0) schema.fields.push_back({"numbers", Field::Kind::kNumbers, numbers});
  return {side_by_side(sums), numbers > 0 ? field_input(model, "numbers") : Value()};
}

DeclaredSlots slots_or(const Settings& settings, const DeclaredSlots& stock) {
  DeclaredSlots slots = read_declared_slots(settings).value_or(DeclaredSlots());
  if (slots.sparse.empty()) return slots.over(stock);
  if (slots.sparse.size() == 1 && slots.dense.empty()) {
    fail("{} names only a label. Add slots of ids after it, or {}", settings.where(kSparseSlotsKey),
         kDenseSlotsKey);
  }
  return slots;
}

Value side_by_side(std::vector<Value> parts) {
  std::erase_if(parts, [](const Value& part) { return !part; });
  return parts.empty() ? Value() : ops::concat(parts, 1);
}

}  // namespace scull::rank
