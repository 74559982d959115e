#include "scull/engine/feed.h"

#include <algorithm>

namespace scull {

void IndexedBatch::index(const Schema& schema, const std::vector<TableGroup>& table_groups) {
  const auto ids_of = [&](const std::string& input) {
    const Column& column = batch.columns[schema.field_index(input)];
    return std::span(column.ids).first(batch.rows * column.width);
  };
  groups.resize(table_groups.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    const TableGroup& tables = table_groups[group];
    int64_t count = 0;
    for (const std::string& input : tables.id_inputs) count += std::ssize(ids_of(input));
    groups[group].distinct.reset(count);
    groups[group].indices.resize(tables.id_inputs.size());
    for (size_t input = 0; input < tables.id_inputs.size(); ++input) {
      const std::span<const uint64_t> ids = ids_of(tables.id_inputs[input]);
      std::vector<int32_t>& positions = groups[group].indices[input];
      positions.resize(ids.size());
      groups[group].distinct.add(ids, tables.tables[0].padding_id, positions.data());
    }
  }
}

Feed::Feed(FileSystem& file_system, ThreadTeam& team, LoaderOptions options,
           std::vector<TableGroup> table_groups)
    : team_(team),
      loader_(file_system, team, std::move(options)),
      table_groups_(std::move(table_groups)) {
  constexpr int64_t kMostRowsAhead = 16384;
  batches_.resize(
      std::clamp<int64_t>(kMostRowsAhead / loader_.options().batch_size, 1, team.size()));
  for (IndexedBatch& indexed : batches_) indexed.batch = loader_.make_batch();
}

const IndexedBatch* Feed::next() {
  if (next_ == ready_) {
    next_ = 0;
    for (ready_ = 0; ready_ < batches_.size() && loader_.next(batches_[ready_].batch); ++ready_) {
      batches_[ready_].position = loader_.position();
      batches_[ready_].fraction_done = loader_.fraction_done();
    }
    if (ready_ == 0) return nullptr;
    team_.run([this](Share share) {
      if (std::cmp_less(share.index, ready_)) {
        batches_[share.index].index(loader_.options().schema, table_groups_);
      }
    });
  }
  return &batches_[next_++];
}

}  // namespace scull
