#pragma once

#include <optional>
#include <vector>

#include "scull/data/row_reader.h"

namespace scull {

/// One pass over the data, in bounded memory. Batches run across files, and only the last one may
/// be short. They do not depend on the number of threads, nor on the cache.
///
/// Rows are held out, sampled and shuffled a window at a time. What becomes of a row depends on its
/// number among the good rows, and not on its line.
class Loader {
 public:
  Loader(FileSystem& file_system, ThreadTeam& team, LoaderOptions options);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  const LoaderOptions& options() const { return options_; }
  Batch make_batch() const { return Batch(options_.schema, std::ssize(options_.keep)); }

  /// Refills a batch from `make_batch`. Returns false, with no rows, at the end.
  bool next(Batch& batch);

  /// Just after the last batch.
  const DataPosition& position() const { return has_windows_ ? position_ : reader_.position(); }
  /// The share of the data's bytes that is behind `position`. Unknown for a stream.
  std::optional<double> fraction_done() const;

 private:
  bool read_window();
  void choose_rows();

  LoaderOptions options_;
  ThreadTeam& team_;
  RowReader reader_;
  bool has_windows_;
  Batch window_;
  std::vector<int32_t> chosen_;  // The window's rows to give, in that order.
  DataPosition position_;
  int64_t rows_to_skip_;
  double fraction_before_window_ = 0;
};

/// A shuffle window that takes at most about 256 MB.
int64_t default_shuffle_window(const Schema& schema);

}  // namespace scull
