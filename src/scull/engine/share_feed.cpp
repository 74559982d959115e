#include "scull/engine/share_feed.h"

#include "scull/data/division.h"

namespace scull {

ShareFeed::ShareFeed(Context& context, LoaderOptions rows, std::vector<TableGroup> table_groups,
                     std::vector<DataPosition> positions, Share worker)
    : context_(context),
      rows_(std::move(rows)),
      table_groups_(std::move(table_groups)),
      positions_(std::move(positions)),
      worker_(worker),
      share_(worker.index) {}

void ShareFeed::open_share() {
  LoaderOptions rows =
      share_of(context_.file_system, rows_, {share_, static_cast<int>(positions_.size())});
  rows.start = positions_[share_];
  files_ = rows.files;
  // Shares that are dealt their rows all see the same bad ones.
  counts_rejected_ = rows.dealt.index == 0;
  if (!files_.empty()) feed_.emplace(context_.file_system, context_.team, rows, table_groups_);
}

bool ShareFeed::next(IndexedBatch& indexed) {
  for (; share_ < std::ssize(positions_); share_ += worker_.count) {
    if (!feed_) open_share();
    if (!feed_) continue;
    if (feed_->take(indexed)) {
      if (!counts_rejected_) indexed.position.rows_rejected = 0;
      positions_[share_] = indexed.position;
      return true;
    }
    if (counts_rejected_) {
      trailing_rejected_ += feed_->rows_rejected() - positions_[share_].rows_rejected;
    }
    feed_.reset();
  }
  return false;
}

int64_t ShareFeed::rows_rejected() const {
  int64_t rows = trailing_rejected_;
  for (size_t share = worker_.index; share < positions_.size(); share += worker_.count) {
    rows += positions_[share].rows_rejected;
  }
  return rows;
}

}  // namespace scull
