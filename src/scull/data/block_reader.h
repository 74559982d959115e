#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "scull/base/thread_team.h"
#include "scull/data/byte_stream.h"
#include "scull/data/files.h"

namespace scull {

inline constexpr size_t kLongestLine = 1 << 20;

/// Parsers may read this far past the end of a line.
inline constexpr size_t kLinePadding = 32;

/// Consecutive whole lines of one file, each with its newline.
struct TextBlock {
  size_t file = 0;
  /// Followed in memory by at least `kLinePadding` readable bytes.
  std::string_view text;
  /// The file's first line that is not blank, for formats that take their layout from it.
  std::shared_ptr<const std::string> first_line;
  /// Instead of text, the block stands for one line that is longer than `kLongestLine`.
  bool is_overlong_line = false;
  /// If not empty, why the file cannot be read from here on.
  std::string damage;
  /// The bytes on disk of all files, up to the start and the end of this block.
  Range disk_bytes;

  std::vector<char> storage;
};

/// Cuts files into blocks of lines, in bounded memory. It drops a byte order mark and supplies a
/// missing last newline.
class BlockReader {
 public:
  /// Starts in file `first_file`, after its first `skipped_lines` lines.
  BlockReader(FileSystem& file_system, std::vector<DataFile> files, size_t first_file,
              int64_t skipped_lines);

  /// Returns false after the last block. It reuses the block's storage.
  bool next(TextBlock& block);

 private:
  void read_lines(TextBlock& block);
  void check_start(TextBlock& block);
  void skip_lines(TextBlock& block);

  FileSystem& file_system_;
  std::vector<DataFile> files_;
  size_t file_;
  int64_t lines_to_skip_;
  int64_t earlier_bytes_ = 0;  // Of the files before `file_`.
  std::unique_ptr<ByteStream> stream_;
  std::shared_ptr<const std::string> first_line_;
  std::string unfinished_line_;
  bool at_start_ = false;
  bool at_end_ = false;
  bool in_overlong_line_ = false;
};

}  // namespace scull
