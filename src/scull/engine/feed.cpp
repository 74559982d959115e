#include "scull/engine/feed.h"

#include <algorithm>

namespace scull {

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

bool Feed::take(IndexedBatch& indexed) {
  if (next() == nullptr) return false;
  std::swap(indexed, batches_[next_ - 1]);
  return true;
}

std::string place_in(const DataFile& file, const DataPosition& position) {
  if (!file.is_cut()) return fmt::format("{}:{}", file.path, position.line);
  return fmt::format("{}, {} lines after byte {}", file.path, position.line, file.part.bytes.begin);
}

}  // namespace scull
