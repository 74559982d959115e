#include "scull/engine/metrics/sorted_runs.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/file_system.h"

namespace scull {
namespace {

[[noreturn]] void fail_spill() {
  fail<TransientError>(
      "cannot keep scores in a temporary file: {}. Point TMPDIR at a disk with room",
      std::generic_category().message(errno));
}

std::FILE* open_nameless_file() {
  std::string path = join_path(environment_value("TMPDIR", "/tmp"), "scull-XXXXXX");
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) fail_spill();
  unlink(path.c_str());
  std::FILE* file = fdopen(descriptor, "w+b");
  if (file == nullptr) fail_spill();
  return file;
}

}  // namespace

void SpillFile::append(std::span<const std::byte> bytes) {
  if (!file_) file_.reset(open_nameless_file());
  if (fseeko(file_.get(), 0, SEEK_END) != 0 ||
      std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    fail_spill();
  }
}

void SpillFile::read(int64_t offset, std::span<std::byte> bytes) {
  if (fseeko(file_.get(), offset, SEEK_SET) != 0 ||
      std::fread(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
    fail_spill();
  }
}

}  // namespace scull
