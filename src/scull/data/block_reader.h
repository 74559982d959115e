#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "scull/base/thread_team.h"
#include "scull/data/file_layout.h"
#include "scull/data/files.h"
#include "scull/data/format.h"
#include "scull/data/text_stream.h"

namespace scull {

/// Consecutive whole records of one file, each with its newline. A record is a line, or several
/// where quotes hold line breaks.
struct TextBlock {
  size_t file = 0;
  /// The lines that were passed over since the file's last block: a header, or those before a
  /// start.
  int64_t skipped_lines = 0;
  /// Followed in memory by at least `kLinePadding` readable bytes.
  std::string_view text;
  std::shared_ptr<const FileLayout> layout;
  /// Instead of text, the block stands for one line that is longer than `kLongestLine`.
  bool is_overlong_line = false;
  /// If not empty, why the file cannot be read from here on.
  std::string damage;
  /// As `TextStream::other_encoding`.
  std::string other_encoding;
  /// The bytes on disk of all files, up to the start and the end of this block.
  Range disk_bytes;

  std::vector<char> storage;
};

/// Cuts files into blocks of records, in bounded memory. It supplies a missing last newline.
class BlockReader {
 public:
  struct Options {
    size_t first_file = 0;
    /// The lines of that file to pass over.
    int64_t skipped_lines = 0;
    TextStream::Options text;
    /// About the size of a block.
    size_t block_bytes = 256 << 10;
    /// Completes the layout of a file that is not blank from its first lines, which are followed by
    /// `kLinePadding` readable bytes. It may throw.
    std::function<void(const std::string& path, std::string_view head, FileLayout&)> survey;
  };

  BlockReader(FileSystem& file_system, std::vector<DataFile> files, Options options);

  /// Returns false after the last block. It reuses the block's storage. The rest of an overlong
  /// line comes as empty blocks, so that no one need wait for its end.
  bool next(TextBlock& block);

 private:
  void open_file();
  void read_records(TextBlock& block);
  void skip_lines(TextBlock& block);

  FileSystem& file_system_;
  std::vector<DataFile> files_;
  Options options_;
  size_t file_;
  int64_t lines_to_skip_;
  int64_t earlier_bytes_;  // Of the files before `file_`.

  std::unique_ptr<TextStream> stream_;
  std::shared_ptr<const FileLayout> layout_;
  std::string unfinished_record_;
  bool at_end_ = false;
  bool in_overlong_line_ = false;
};

}  // namespace scull
