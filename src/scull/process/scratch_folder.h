#pragma once

#include "scull/process/subprocess.h"

namespace scull {

/// `TMPDIR`; else `/var/tmp` if that can be written, since unlike `/tmp` it is seldom memory.
std::string temporary_folder();

/// A private folder in `temporary_folder`. It goes with this object, or with Scull, however that
/// ends.
class ScratchFolder {
 public:
  ScratchFolder();
  /// Under `parent` instead, with a name that starts with `stem`. `advice` ends an error.
  ScratchFolder(const std::string& parent, const std::string& stem, std::string_view advice);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  void remove() const;

  std::string path_;
  Descriptor lifeline_;
  std::optional<Subprocess> sweeper_;
};

}  // namespace scull
