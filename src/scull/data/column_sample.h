#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "scull/data/column_format.h"
#include "scull/data/files.h"

namespace scull {

/// One column of some rows, with each distinct text held once.
struct SampledColumn {
  static constexpr int32_t kMissing = -1;
  /// Stands between the items of what the format itself gives as a list.
  static constexpr char kItemSeparator = '\x1f';

  /// What a table says that its values, or the items of its lists, are.
  enum class Typed : uint8_t { kUnknown, kText, kReal };

  std::string name;
  Typed typed = Typed::kUnknown;
  /// In order of first appearance, with how often each occurs.
  std::vector<std::string> texts;
  std::vector<int64_t> counts;
  /// For each row, its position among the texts.
  std::vector<int32_t> rows;

  /// Whether the format gave any cell as a list.
  bool has_lists = false;
  /// How often it is missing, and in which words.
  int64_t missing = 0;
  std::set<std::string> missing_marks;

  int64_t present() const;
};

/// The first rows of some data, to guess from.
struct ColumnSample {
  /// `kTableFormat` for tables, whatever was asked for.
  std::string format;
  /// The first file's.
  FileLayout layout;
  /// If it is not Unicode.
  std::string encoding;
  /// Its counts go on beyond the rows.
  SampledColumn label;
  std::vector<SampledColumn> columns;
  /// Whether these are all the rows.
  bool is_whole = true;
  /// Those that could not be read, and were skipped.
  int64_t bad_rows = 0;
};

/// The name of the `ColumnFormat` that the files' first line looks like, or `kTableFormat`.
std::string guess_format(FileSystem& file_system, const std::vector<DataFile>& files);

/// Reads up to 200,000 rows, and fewer if they are wide. Beyond those, for a gigabyte or until it
/// has two values, it follows the label alone, which is a name or a number from 1. Throws an
/// `InputError` at the first bad row beyond `max_bad_rows`.
ColumnSample sample_columns(FileSystem& file_system, const std::vector<DataFile>& files,
                            const std::string& format, const ColumnOptions& options,
                            const std::string& label, int64_t max_bad_rows = 0);

}  // namespace scull
