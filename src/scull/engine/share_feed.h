#pragma once

#include <optional>
#include <vector>

#include "scull/checkpoint/manifest.h"
#include "scull/engine/context.h"
#include "scull/engine/feed.h"

namespace scull {

/// One worker's batches of a pass that is divided into shares. It reads each share whose number is
/// its own, modulo the number of workers, so any number of workers can take over a pass.
class ShareFeed {
 public:
  /// `positions` has one for each share.
  ShareFeed(Context& context, LoaderOptions rows, std::vector<TableGroup> table_groups,
            std::vector<DataPosition> positions, Share worker = {});

  /// Returns false at the end. The batch stays valid, whatever is read next.
  bool next(IndexedBatch& indexed);

  /// These four are about the last batch.
  int share() const { return share_; }
  const DataFile& file() const { return files_[positions_[share_].file]; }
  const std::string& path() const { return file().path; }
  std::string place() const { return place_in(file(), positions_[share_]); }

  /// Just after the last batch. Those of other workers' shares stay as they were given.
  const std::vector<DataPosition>& positions() const { return positions_; }
  /// In this worker's shares, with those after a share's last batch.
  int64_t rows_rejected() const;

 private:
  void open_share();

  Context& context_;
  LoaderOptions rows_;
  std::vector<TableGroup> table_groups_;
  std::vector<DataPosition> positions_;
  Share worker_;
  int share_;
  std::vector<DataFile> files_;  // Of that share.
  bool counts_rejected_ = true;
  int64_t trailing_rejected_ = 0;
  std::optional<Feed> feed_;
};

}  // namespace scull
