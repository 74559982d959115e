#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "scull/base/registry.h"
#include "scull/data/batch.h"
#include "scull/data/file_layout.h"
#include "scull/data/reader_spec.h"

namespace scull {

inline constexpr size_t kLongestLine = 1 << 20;
/// Parsers may read this far past the end of a line.
inline constexpr size_t kLinePadding = 32;

inline std::string line_too_long() {
  return fmt::format("the line is longer than the limit of {} bytes", kLongestLine);
}

/// A fault in one line. The message names the slot; the loader adds the file and the line.
class BadRow : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Turns lines into rows, on one thread, with no allocation for a good row.
class RowParser {
 public:
  virtual ~RowParser() = default;

  /// Says which file the next lines come from, by its first line that is not blank.
  virtual void enter_file(std::string_view /*first_line*/) {}
  /// The same, for a format that needs more. The layout stays valid until the next call.
  virtual void enter_layout(const FileLayout& layout) { enter_file(layout.first_line); }

  /// Called with each line before `parse`. False for one that is neither a row nor a fault, such as
  /// a comment. It may throw `BadRow`.
  virtual bool holds_row(std::string_view /*line*/) { return true; }

  /// Whether a line of nothing but blanks and tabs is a row all the same.
  virtual bool is_row_of_empty_cells(std::string_view /*line*/) const { return false; }

  /// Writes row number `batch.rows`, for which there is room, or throws `BadRow`. The line is not
  /// blank. It is followed in memory by its line end and `kLinePadding` readable bytes.
  virtual void parse(std::string_view line, Batch& batch) = 0;

  /// Judges the good lines so far as a sample of the data. Throws an `InputError` if they are meant
  /// for another model, and warns if they look misspelt.
  virtual void check_sample(const std::string& /*path*/) const {}

  /// A column of a line that `parse` accepted, as typed. Throws `BadRow` if there can be no such
  /// column.
  virtual std::string cell(std::string_view line, std::string_view column) const = 0;
};

struct Format {
  std::string_view name;
  /// Without `needs_label`, the label is not looked at and reads as 0. Throws an `InputError` if
  /// the format cannot fill the schema.
  std::unique_ptr<RowParser> (*make_parser)(const Schema& schema, const ReaderSpec& reader,
                                            bool needs_label);
};

}  // namespace scull
