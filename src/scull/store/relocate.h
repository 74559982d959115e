#pragma once

#include <cstdint>

namespace scull {

/// Copies `bytes` and hands the source's pages back to the system as it goes, so that an array can
/// move to a larger buffer without existing twice. The source is unusable afterwards.
void relocate(void* from, void* to, int64_t bytes);

}  // namespace scull
