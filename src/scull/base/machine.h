#pragma once

#include <cstdint>

namespace scull {

/// The cores that this process may use, given its affinity mask and its container's quota.
int available_cores();

/// The memory that this process could have at best: RAM, or its container's limit, plus swap.
int64_t memory_limit_bytes();

}  // namespace scull
