#pragma once

#include "scull/base/thread_team.h"
#include "scull/data/byte_stream.h"
#include "scull/data/files.h"

namespace scull {

/// A part of a pass that one worker reads.
struct Portion {
  enum class Kind : uint8_t { kLines, kFile, kAllFiles };

  Kind kind = Kind::kFile;
  int64_t file = 0;
  /// For lines: the number of the first, from 1, and their text.
  int64_t first_line = 1;
  std::string lines;
  /// The bytes on disk of all files, up to its start and its end.
  Range disk_bytes;
};

/// Divides a pass. Where portions end depends on the data alone, since each has a seed of its own.
class Portions {
 public:
  /// The files must outlive it.
  Portions(FileSystem& file_system, const std::vector<DataFile>& files, Portion::Kind kind,
           int64_t first_file);

  /// Nothing after the last. Throws an `InputError` for a damaged file.
  std::optional<Portion> next();

 private:
  bool cut_lines(Portion& portion);

  FileSystem& file_system_;
  const std::vector<DataFile>& files_;
  Portion::Kind kind_;
  int64_t file_;
  int64_t earlier_bytes_;  // Of the files before `file_`.

  std::unique_ptr<ByteStream> stream_;
  std::string unread_;
  int64_t lines_done_ = 0;
};

}  // namespace scull
