#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace scull {

/// How a line is cut into cells.
struct Delimiting {
  /// A blank stands for any run of blanks and tabs.
  std::string separator = ",";
  /// Whether a cell may be in double quotes, and then hold separators and line breaks.
  bool quotes = false;
};

/// What the start of a file says about the rest of it.
struct FileLayout {
  /// The first line that is not blank; or, with `header_lines`, the last of those.
  std::string first_line;
  /// The lines before the first row.
  int64_t header_lines = 0;
  Delimiting delimiting;
  bool has_header = false;
  /// '.' or ',', or 0 if the file leaves that open.
  char decimal = '.';
  /// In order. Where rows name their own cells, those that the first rows have.
  std::vector<std::string> columns;
};

}  // namespace scull
