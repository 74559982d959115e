#include "scull/engine/run_report/importance.h"

#include <algorithm>
#include <numeric>

#include "scull/base/shuffle.h"
#include "scull/engine/evaluate.h"

namespace scull {
namespace {

/// Gives each row of `batch` the slot's values from the sample's row of that number in `rows`.
void replace_slot(const Schema& schema, const Slot& slot, const Batch& sample,
                  std::span<const int64_t> rows, Batch& batch) {
  const std::optional<size_t> mask = schema.find_field(mask_field(schema.fields[slot.field].name));
  const Range part{slot.offset, slot.offset + slot.width};
  for (int64_t row = 0; row < batch.rows; ++row) {
    copy_values(sample.columns[slot.field], rows[row], batch.columns[slot.field], row, part);
    if (mask && slot.is_list)
      copy_values(sample.columns[*mask], rows[row], batch.columns[*mask], row, part);
  }
}

bool is_input(const Schema& schema, const Slot& slot) {
  const std::string& field = schema.fields[slot.field].name;
  return slot.field != kLabelField && field != kWeightField && field != kTimeField;
}

std::vector<int64_t> shuffled_rows(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  shuffle_in_place(order, Random(1));
  return order;
}

}  // namespace

void RowSample::offer(const Batch& batch) {
  for (int64_t row = 0; row < batch.rows; ++row) {
    int64_t place = offered_++;
    if (place >= most_rows_) place = static_cast<int64_t>(random_.below(offered_));
    if (place >= most_rows_) continue;
    if (place == rows_.rows) rows_.make_room(++rows_.rows);
    for (size_t field = 0; field < rows_.columns.size(); ++field) {
      copy_row(batch.columns[field], row, rows_.columns[field], place);
    }
  }
}

std::vector<std::string> input_slot_names(const Schema& schema) {
  std::vector<std::string> names;
  for (const Slot& slot : schema.slots) {
    if (is_input(schema, slot) && std::ranges::count(names, slot.name) == 0) {
      names.push_back(slot.name);
    }
  }
  return names;
}

std::vector<SlotImportance> permutation_importance(Scorer& scorer, const Schema& schema,
                                                   const Batch& sample, int64_t batch_size) {
  const std::vector<int64_t> order = shuffled_rows(sample.rows);
  IndexedBatch indexed{.batch = Batch(schema)};
  Batch& batch = indexed.batch;
  const auto measure_shuffling = [&](const std::string* name) {
    RunningMetrics metrics(schema.label());
    for (int64_t first = 0; first < sample.rows; first += batch_size) {
      batch.rows = 0;
      batch.append(sample, {first, std::min(first + batch_size, sample.rows)});
      for (const Slot& slot : schema.slots) {
        if (name == nullptr || slot.name != *name || !is_input(schema, slot)) continue;
        replace_slot(schema, slot, sample, std::span(order).subspan(first, batch.rows), batch);
      }
      indexed.index(schema, scorer.table_groups());
      metrics.add(scored_rows(schema, batch, scorer.score(indexed)));
    }
    return std::pair(metrics.mean_loss(), metrics.headline());
  };

  const auto [base_loss, base_headline] = measure_shuffling(nullptr);
  std::vector<SlotImportance> slots;
  for (const std::string& name : input_slot_names(schema)) {
    const auto [loss, headline] = measure_shuffling(&name);
    slots.push_back({name, loss - base_loss, headline - base_headline});
  }
  std::ranges::stable_sort(slots, std::greater(), &SlotImportance::loss_change);
  return slots;
}

}  // namespace scull
