#pragma once

#include <memory>

#include "scull/data/loader_options.h"
#include "scull/data/parsed_block.h"

namespace scull {

/// The blocks that a user's reader makes of the files, from `start` on. Their lines are samples.
/// The options must outlive the source. Throws an `InputError` if they name no reader, or a table
/// in memory.
///
/// Each pass runs the reader in new processes, so that a resumed one finds it in the same state.
std::unique_ptr<BlockSource> make_reader_source(FileSystem& file_system,
                                                const LoaderOptions& options,
                                                const DataPosition& start, int compute_threads);

/// Runs the reader over the files, but for streams. Returns widths for the schema's lists that are
/// no less than they are now, and hold the longest.
std::vector<int64_t> survey_reader_lists(FileSystem& file_system, LoaderOptions options);

/// The fewest workers that keep up with the step, or that leave no core idle. The times are what
/// one worker and the step each take for a sample.
int workers_worth_running(double reader_seconds, double step_seconds, int compute_threads,
                          int cores);

}  // namespace scull
