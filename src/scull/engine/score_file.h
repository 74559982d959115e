#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/data/block_reader.h"

/// Scores on disk.
namespace scull {

/// A user's text as one CSV cell. Unless `verbatim`, text that a spreadsheet would run as a formula
/// gets an apostrophe in front; numbers stay as typed.
std::string csv_cell(std::string_view text, bool verbatim = false);

/// The bytes of a NumPy `.npy` file that holds the scores as a column.
std::string npy_bytes(std::span<const float> scores);

/// Reads a number per line; or, from a CSV file with a header, the column `score` or else the last.
class ScoreReader {
 public:
  ScoreReader(FileSystem& file_system, const std::string& path);

  /// Nothing at the end. Throws an `InputError` with the line unless the score is from 0 to 1.
  std::optional<double> next();

 private:
  std::optional<std::string_view> next_line();

  std::string path_;
  BlockReader reader_;
  TextBlock block_;
  int64_t line_ = 0;
  size_t columns_ = 0;  // 0 until the first line is read.
  size_t score_column_ = 0;
};

}  // namespace scull
