#pragma once

#include "scull/data/arrow/table.h"

namespace scull {

/// pyarrow decodes the file in a process of its own, a few batches ahead, into shared memory. The
/// process is kept for the next file, since starting it costs more than reading a small one.
std::unique_ptr<Table> open_parquet_table(FileSystem& file_system, const DataFile& file);

}  // namespace scull
