#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace scull::html {

/// Any bytes as text, for an element or a quoted attribute. Control characters and bytes that are
/// not UTF-8 become the replacement character.
std::string escape(std::string_view text);

/// With as many digits as a reader can use, or a dash for NaN.
std::string number(double value);
/// With thousands separated.
std::string count(int64_t value);

/// A table of plain text, which it escapes.
struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
  /// The columns that are set flush left. Numbers follow them.
  size_t text_columns = 1;
  /// If not empty, a bar for each row, from 0 to 1 long, in a last column.
  std::vector<double> bars;

  std::string markup() const;
};

}  // namespace scull::html
