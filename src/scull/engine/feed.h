#pragma once

#include <optional>
#include <vector>

#include "scull/data/loader.h"
#include "scull/graph/passes/lower_lookups.h"
#include "scull/store/distinct_ids.h"

namespace scull {

/// A batch with its ids de-duplicated, ready for a step.
struct alignas(kCacheLine) IndexedBatch {
  struct Group {
    DistinctIds distinct;
    /// For each of the group's id inputs, each id's position among the distinct ones.
    std::vector<std::vector<int32_t>> indices;
  };

  Batch batch;
  std::vector<Group> groups;
  /// The loader's state just after this batch.
  DataPosition position;
  std::optional<double> fraction_done;

  /// Fills `groups` from `batch`.
  void index(const Schema& schema, const std::vector<TableGroup>& table_groups);
};

/// One pass of indexed batches. It works a few batches ahead, so that each thread can index one.
class Feed {
 public:
  Feed(FileSystem& file_system, ThreadTeam& team, LoaderOptions options,
       std::vector<TableGroup> table_groups);

  /// Valid until the next call. Null at the end.
  const IndexedBatch* next();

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

}  // namespace scull
