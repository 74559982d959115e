#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "scull/base/file_system.h"

namespace scull {

/// A hidden folder for what is not whole yet, or is on its way out. Its user holds a lock.
class Staging {
 public:
  /// Only files whose names pass `is_own` are ever removed.
  Staging(FileSystem& file_system, std::string path, bool (*is_own)(std::string_view))
      : file_system_(file_system), path_(std::move(path)), is_own_(is_own) {}

  const std::string& path() const { return path_; }

  /// Makes the folder anew and has `write` fill it. If that fails, what it wrote is removed.
  void fill(const std::function<void(const std::string&)>& write);
  /// Removes the folder, if it is there.
  void clear();

 private:
  FileSystem& file_system_;
  std::string path_;
  bool (*is_own_)(std::string_view);
};

}  // namespace scull
