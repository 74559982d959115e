#include "scull/base/buffer.h"

#include <sys/mman.h>

#include <cstdlib>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull {

Buffer::Buffer(int64_t bytes) : size_(bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage / 2;
  const int64_t alignment = huge ? kHugePage : kCacheLine;
  const int64_t whole = round_up(bytes, alignment);
  // calloc takes large blocks straight from the kernel, zeroed and untouched.
  auto space = static_cast<size_t>(whole + alignment);
  memory_.reset(std::calloc(space, 1));
  if (!memory_) fail<Error>("out of memory for {}", format_bytes(static_cast<double>(bytes)));
  void* start = memory_.get();
  start_ = static_cast<std::byte*>(std::align(alignment, whole, start, space));
  if (huge) madvise(start_, whole, MADV_HUGEPAGE);
}

void Buffer::Free::operator()(void* memory) const { std::free(memory); }

}  // namespace scull
