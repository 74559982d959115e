#include "scull/remote/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "scull/base/error.h"
#include "scull/process/scratch_folder.h"

namespace scull::remote {
namespace {

template <typename Kind>
[[noreturn]] void fail_to(std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  fail<Kind>("cannot {} the local copy of a remote file in {}: {}. Name another folder in TMPDIR",
             action, temporary_folder(), reason);
}

}  // namespace

ScratchFile::ScratchFile() {
  std::string path = temporary_folder() + "/scull-XXXXXX";
  const int number = mkostemp(path.data(), O_CLOEXEC);
  if (number < 0) fail_to<InputError>("make");
  file_ = Descriptor(number);
  unlink(path.c_str());
}

void ScratchFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor(), bytes.data(), bytes.size(), size_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to<TransientError>("write");
    bytes.remove_prefix(count);
    size_ += count;
  }
}

size_t ScratchFile::read(int64_t offset, std::span<char> buffer) const {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count = pread(descriptor(), &buffer[filled], buffer.size() - filled,
                                offset + static_cast<int64_t>(filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to<TransientError>("read");
    filled += std::max<ssize_t>(count, 0);
  }
  return filled;
}

}  // namespace scull::remote
