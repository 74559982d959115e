#include "scull/engine/batch_items.h"

#include <algorithm>
#include <cmath>

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/random.h"
#include "scull/engine/context.h"
#include "scull/engine/training_rows.h"
#include "scull/graph/ops/sources.h"

namespace scull {
namespace {

std::vector<size_t> item_fields_of(const Model& model) {
  std::vector<size_t> fields;
  fields.reserve(model.item_fields.size());
  for (const std::string& name : model.item_fields) {
    fields.push_back(model.schema.field_index(name));
  }
  return fields;
}

template <typename T>
uint64_t hash_of_row(const std::vector<T>& values, int64_t width, int64_t row) {
  return xxh3({reinterpret_cast<const char*>(values.data() + row * width), width * sizeof(T)});
}

uint64_t item_key(const Batch& batch, const std::vector<size_t>& fields, int64_t row) {
  Random mixed(0);
  for (const size_t field : fields) {
    const Column& column = batch.columns[field];
    mixed = mixed.fork(column.holds_ids ? hash_of_row(column.ids, column.width, row)
                                        : hash_of_row(column.numbers, column.width, row));
  }
  return mixed.next();
}

bool reads_frequencies(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (ops::is_bound(node) && node.attributes.text("name") == kLogItemFrequencies) return true;
  }
  return false;
}

}  // namespace

std::optional<ItemCounts> count_items(Context& context, const TrainJob& job, const Model& model,
                                      int64_t phase) {
  if (!reads_frequencies(model.graph)) return std::nullopt;
  log::info("counting the items of {}", job.phase(phase).path);
  LoaderOptions rows = training_rows(context.file_system, job, model, 0, phase);
  rows.sampling.shuffle_window = 0;
  const std::vector<size_t> fields = item_fields_of(model);
  ItemCounts counts;
  Loader loader(context.file_system, context.team, rows);
  for (Batch batch = loader.make_batch(); loader.next(batch);) {
    for (int64_t row = 0; row < batch.rows; ++row) counts.add(item_key(batch, fields, row));
  }
  return counts;
}

BatchItems::BatchItems(const Model& model, int64_t batch_size, DType dtype, Plan& plan)
    : fields_(item_fields_of(model)),
      dtype_(dtype),
      keys_(batch_size),
      positions_(batch_size),
      row_numbers_(batch_size * size_of(dtype)),
      item_numbers_(row_numbers_.size()),
      log_frequencies_(row_numbers_.size()) {
  plan.bind(kRowNumbers, row_numbers_.data());
  plan.bind(kItemNumbers, item_numbers_.data());
  plan.bind(kLogItemFrequencies, log_frequencies_.data());
}

void BatchItems::update(const Batch& batch) {
  for (int64_t row = 0; row < batch.rows; ++row) keys_[row] = item_key(batch, fields_, row);
  distinct_.reset(std::ssize(keys_));
  distinct_.add(std::span(keys_).first(batch.rows), std::nullopt, positions_.data());
  // A later epoch may sample an item that the first did not.
  const auto at_least_one = [](int64_t count) { return std::max(static_cast<double>(count), 1.0); };
  with_real_type(dtype_, [&]<typename T>(T) {
    for (int64_t row = 0; row < batch.rows; ++row) {
      const double frequency =
          counts_ ? at_least_one(counts_->count(keys_[row])) / at_least_one(counts_->total()) : 1;
      row_numbers_.as<T>()[row] = static_cast<T>(row);
      item_numbers_.as<T>()[row] = static_cast<T>(positions_[row]);
      log_frequencies_.as<T>()[row] = static_cast<T>(std::log(frequency));
    }
  });
}

}  // namespace scull
