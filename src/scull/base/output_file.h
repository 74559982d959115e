#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "scull/base/file_system.h"

namespace scull {

/// A buffered result file that appears whole or not at all: it is written aside and moved into
/// place by `commit`. A pipe, a device or "-" is written directly.
class OutputFile {
 public:
  OutputFile(FileSystem& file_system, const std::string& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view text);
  void commit();

 private:
  FileSystem& file_system_;
  std::string path_;
  std::string draft_path_;  // Empty for a stream, and once committed.
  std::unique_ptr<WritableFile> file_;
  std::string pending_;
};

}  // namespace scull
