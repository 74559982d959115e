#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/base/file_system.h"
#include "scull/base/thread_team.h"

namespace scull {

/// A folder has this for good once a run has used it.
inline constexpr std::string_view kRunLockFile = ".scull-lock";

/// What one share of a pass reads of a file.
struct FilePart {
  enum class Kind : uint8_t {
    kWhole,
    kBytes,    // The lines in `bytes`, which are numbered from the first of them.
    kRecords,  // As large a part of the records as `bytes` are of the file.
  };

  Kind kind = Kind::kWhole;
  Range bytes;
};

struct DataFile {
  std::string path;
  FileInfo info;
  FilePart part;

  bool is_stream() const { return info.kind == FileInfo::Kind::kStream; }
  bool is_divided_by_record() const { return part.kind == FilePart::Kind::kRecords; }
  bool is_cut() const { return part.kind == FilePart::Kind::kBytes; }
  int64_t bytes_to_read() const { return is_cut() ? part.bytes.size() : info.size; }
};

/// Of all the files, or of those before number `end`.
int64_t bytes_to_read(std::span<const DataFile> files, size_t end = SIZE_MAX);

/// The files that a file name, folder, glob or "-" stands for, in sorted order. A folder is not
/// searched in depth. Throws an `InputError` if there are none.
std::vector<DataFile> find_data_files(FileSystem& file_system, const std::string& pattern);

/// Those of one folder, which may have none.
std::vector<DataFile> folder_data_files(FileSystem& file_system, const std::string& folder);

/// As `find_data_files`, but folders are searched in depth, and whatever is hidden in them is
/// skipped.
std::vector<DataFile> walk_data_files(FileSystem& file_system, const std::string& pattern);

/// Tells a changed file from the same one under another path.
struct FileFingerprint {
  std::string name;
  int64_t size = 0;
  std::string checksum;
};

/// Checksums all of the files up to 1 GB in total, and evenly spread samples of larger data, so
/// that starting a run stays quick. The files must not be streams.
std::vector<FileFingerprint> fingerprint(FileSystem& file_system,
                                         const std::vector<DataFile>& files);

}  // namespace scull
