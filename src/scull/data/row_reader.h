#pragma once

#include <map>
#include <memory>
#include <optional>

#include "scull/data/loader_options.h"
#include "scull/data/parsed_block.h"

namespace scull {

/// Every good row of the files, in order, with an account of the bad ones.
class RowReader {
 public:
  /// The options must outlive it.
  RowReader(FileSystem& file_system, ThreadTeam& team, const LoaderOptions& options);

  /// Appends rows until the batch has `size` or the data ends.
  void fill(Batch& batch, int64_t size);

  /// Just after the last row, or at the end of the data.
  const DataPosition& position() const { return position_; }
  /// The share of the data's bytes that is behind `position`. Unknown for a stream.
  std::optional<double> fraction_done() const;

 private:
  bool enter_next_block();
  void take_rows(Batch& batch, int64_t size);
  void reject_up_to(int64_t line);
  std::string place(int64_t line);

  FileSystem& file_system_;
  ThreadTeam& team_;
  const LoaderOptions& options_;
  std::string_view unit_;  // Between a file and a number, in messages.
  std::unique_ptr<BlockSource> source_;
  std::map<int64_t, int64_t> lines_before_part_;  // By file, once a message has needed it.
  int64_t total_bytes_ = 0;
  int64_t bytes_done_ = 0;
  DataPosition position_;
  const ParsedBlock* block_ = nullptr;  // The one being handed out, with its next row and bad line.
  int64_t next_row_ = 0;
  size_t next_bad_line_ = 0;
};

}  // namespace scull
