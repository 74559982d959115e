#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/data/file_layout.h"

/// Text in which a separator divides cells, as in RFC 4180. A quote only counts at the start of a
/// cell, so `5" disk` is plain text.
namespace scull {

inline constexpr size_t kMostColumns = 10000;

/// The position of the line feed that ends the first record of `text`, or `npos` if none does.
size_t find_record_end(std::string_view text, const Delimiting& delimiting);

/// The size of the longest start of `text` that consists of whole records.
size_t whole_records_size(std::string_view text, const Delimiting& delimiting);

/// Cuts records into cells, without their quotes and without the blanks around them.
class CellSplitter {
 public:
  /// The record has no line end and is followed in memory by `kLinePadding` readable bytes, as are
  /// the cells. They are valid until the next call. Throws `BadRow`.
  std::span<const std::string_view> split(std::string_view record, const Delimiting& delimiting);

 private:
  size_t split_plain(std::string_view record, char separator);
  size_t split_any(std::string_view record, const Delimiting& delimiting);

  std::vector<std::string_view> cells_;
  std::string unquoted_;
};

}  // namespace scull
