#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "scull/process/descriptor.h"

namespace scull::remote {

/// Bytes in `temporary_folder`. The file has no name, and so goes with the process, however that
/// ends.
class ScratchFile {
 public:
  ScratchFile();

  int descriptor() const { return file_.number(); }
  int64_t size() const { return size_; }

  void append(std::string_view bytes);
  /// Returns the number of bytes read, which is less than asked only at the end.
  size_t read(int64_t offset, std::span<char> buffer) const;

 private:
  Descriptor file_;
  int64_t size_ = 0;
};

}  // namespace scull::remote
