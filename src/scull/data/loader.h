#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/data/block_prefetcher.h"
#include "scull/data/format.h"

namespace scull {

/// How far a pass over the data has come. A loader that starts here gives the rows that follow.
struct DataPosition {
  int64_t file = 0;
  /// The lines of that file that are done with, blank and rejected ones included.
  int64_t line = 0;
  int64_t rows_rejected = 0;
};

struct LoaderOptions {
  std::vector<DataFile> files;
  Schema schema;
  ReaderSpec reader;
  int64_t batch_size = 512;
  /// Bad rows are skipped and counted up to this number. One more is an `InputError`.
  int64_t max_bad_rows = 0;
  bool needs_label = true;
  /// Columns to pass through as typed.
  std::vector<std::string> keep;
  DataPosition start;
};

/// One pass over the data, in order, in bounded memory. Batches run across files, and only the last
/// one may be short. They do not depend on the number of threads.
///
/// A background thread reads ahead. Parsing is done by the team, a block per member, whenever the
/// parsed rows run out: a parser thread of its own would stall the step by taking a member's core.
class Loader {
 public:
  Loader(FileSystem& file_system, ThreadTeam& team, LoaderOptions options);

  const LoaderOptions& options() const { return options_; }
  Batch make_batch() const { return Batch(options_.schema, std::ssize(options_.keep)); }

  /// Refills a batch from `make_batch`. Returns false, with no rows, at the end.
  bool next(Batch& batch);

  /// Just after the last batch.
  const DataPosition& position() const { return position_; }
  /// The share of the data's bytes that is behind `position`. Unknown for a stream.
  std::optional<double> fraction_done() const;

 private:
  struct BadLine {
    int64_t line = 0;  // Within the block, from 1.
    std::string message;
  };

  /// A block of text and what one thread made of it.
  struct alignas(kCacheLine) Chunk {
    std::unique_ptr<RowParser> parser;
    TextBlock block;
    Batch rows;
    std::vector<int32_t> row_lines;  // Within the block, from 1.
    std::vector<BadLine> bad_lines;
    int64_t lines = 0;
  };

  bool parse_more();
  void parse(Chunk& chunk) const;
  void take_rows(Batch& batch);
  void reject_up_to(int64_t line);

  LoaderOptions options_;
  ThreadTeam& team_;
  std::vector<Chunk> chunks_;
  BlockReader reader_;
  std::optional<BlockPrefetcher> prefetcher_;  // Not for streams, whose reads may never return.
  int64_t total_bytes_ = 0;

  size_t parsed_chunks_ = 0;
  size_t chunk_ = 0;  // The one being handed out, with its next row and next bad line.
  int64_t next_row_ = 0;
  size_t next_bad_line_ = 0;
  int64_t lines_before_chunk_ = 0;
  int64_t bytes_done_ = 0;
  DataPosition position_;
};

}  // namespace scull
