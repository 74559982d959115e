#pragma once

#include <optional>
#include <string>

#include "scull/base/file_system.h"

namespace scull {

/// Whether the path exists, and is neither a folder nor a stream.
inline bool is_file(FileSystem& file_system, const std::string& path) {
  const std::optional<FileInfo> info = file_system.info(path);
  return info && info->kind == FileInfo::Kind::kFile;
}

}  // namespace scull
