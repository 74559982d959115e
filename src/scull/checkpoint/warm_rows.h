#pragma once

#include <map>
#include <set>
#include <string>

#include "scull/checkpoint/saved_model.h"

namespace scull {

struct RowsLoaded {
  int64_t loaded = 0;
  int64_t saved = 0;
};

/// Warm-starts the hashed tables named in `usable`, which both models have, with one width. Rows
/// keep their counts and ages, and if a budget cannot hold them all, those that would be evicted
/// first stay behind. Other tables of the same group give those ids their first values.
std::map<std::string, RowsLoaded> load_hashed_tables(const SavedModel& from,
                                                     const std::set<std::string>& usable,
                                                     Store& store);

}  // namespace scull
