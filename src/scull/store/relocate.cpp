#include "scull/store/relocate.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace scull {

void relocate(void* from, void* to, int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  auto* source = static_cast<std::byte*>(from);
  for (int64_t done = 0; done < bytes;) {
    const auto into_page =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(source + done) % kHugePage);
    const int64_t piece = std::min(kHugePage - into_page, bytes - done);
    std::memcpy(static_cast<std::byte*>(to) + done, source + done, piece);
    if (piece == kHugePage) madvise(source + done, piece, MADV_DONTNEED);
    done += piece;
  }
}

}  // namespace scull
