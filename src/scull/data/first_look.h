#pragma once

#include "scull/data/block_reader.h"
#include "scull/data/column_format.h"

namespace scull {

/// How a `BlockReader` reads files for a request, which must outlive it.
BlockReader::Options column_reading(const ColumnFormat& format, const ColumnRequest& request);

/// The layout of the first file that is not blank. Throws an `InputError` if there is none.
FileLayout first_layout(FileSystem& file_system, const std::vector<DataFile>& files,
                        const ColumnFormat& format, const ColumnRequest& request);

}  // namespace scull
