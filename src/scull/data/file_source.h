#pragma once

#include <memory>

#include "scull/data/loader_options.h"
#include "scull/data/parsed_block.h"

namespace scull {

/// The blocks of the files from `start` on, whether those are text, tables or images, or a user's
/// reader reads them. The options must outlive the source.
std::unique_ptr<BlockSource> make_file_source(FileSystem& file_system, ThreadTeam& team,
                                              const LoaderOptions& options,
                                              const DataPosition& start);

}  // namespace scull
