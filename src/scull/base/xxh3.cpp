// Most of what this hashes is ids of a few bytes, for which a call into the library costs as much
// as the hash. The inline form renames the library's types, and so needs a file of its own.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "scull/base/hash.h"

namespace scull {

uint64_t xxh3(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace scull
