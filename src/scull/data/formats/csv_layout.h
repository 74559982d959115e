#pragma once

#include "scull/data/column_format.h"

namespace scull::formats {

/// Finds a file's separator, quoting, header and decimal mark, as `ColumnFormat::survey`. Where the
/// request names columns, the header is the first line that has them. Where it names none, as for
/// a first look at a file, it is guessed from how the first row differs from the rest.
void survey_csv(const std::string& path, std::string_view head, const ColumnRequest& request,
                FileLayout& layout);

/// The position of a column that is given by its name, or else by its number from 1.
std::optional<size_t> csv_position(const FileLayout& layout, std::string_view column);

}  // namespace scull::formats
