#pragma once

#include <vector>

#include "scull/data/loader.h"
#include "scull/engine/indexed_batch.h"

namespace scull {

/// One pass of indexed batches. It works a few batches ahead, so that each thread can index one.
class Feed {
 public:
  Feed(FileSystem& file_system, ThreadTeam& team, LoaderOptions options,
       std::vector<TableGroup> table_groups);

  /// Valid until the next call. Null at the end.
  const IndexedBatch* next();

  /// The same, in exchange for a batch of the same schema. Returns false at the end.
  bool take(IndexedBatch& indexed);

  /// Once `next` has returned null: the bad rows skipped in the whole pass.
  int64_t rows_rejected() const { return loader_.position().rows_rejected; }

 private:
  ThreadTeam& team_;
  Loader loader_;
  std::vector<TableGroup> table_groups_;
  std::vector<IndexedBatch> batches_;
  size_t ready_ = 0;
  size_t next_ = 0;
};

/// `file:line` of the row before that position, for messages.
std::string place_in(const DataFile& file, const DataPosition& position);

}  // namespace scull
