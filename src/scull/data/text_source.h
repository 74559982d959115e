#pragma once

#include <memory>

#include "scull/data/loader_options.h"
#include "scull/data/parsed_block.h"

namespace scull {

/// Blocks parsed from the files, from `start` on. The options must outlive the source.
///
/// A background thread reads ahead. Parsing is done by the team, a block per member, whenever the
/// parsed blocks run out: a parser thread of its own would stall the step by taking a member's
/// core.
std::unique_ptr<BlockSource> make_text_source(FileSystem& file_system, ThreadTeam& team,
                                              const LoaderOptions& options,
                                              const DataPosition& start);

}  // namespace scull
