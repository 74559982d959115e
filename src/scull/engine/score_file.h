#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/data/block_reader.h"
#include "scull/data/features.h"

/// Scores on disk.
namespace scull {

/// A user's text as one CSV cell. Unless `verbatim`, text that a spreadsheet would run as a formula
/// gets an apostrophe in front; numbers stay as typed.
std::string csv_cell(std::string_view text, bool verbatim = false);

/// The start of a line: each text as a cell, with a comma after it.
std::string leading_csv_cells(std::span<const std::string> texts, bool verbatim);

/// The bytes of a NumPy `.npy` file that holds the scores in `width` columns.
std::string npy_bytes(std::span<const float> scores, int64_t width);

/// Reads a number per line; or, from a CSV file with a header, the column `score` or else the last.
/// For several classes or tasks it reads the columns `NAME` or `score_NAME`, or else the last ones.
class ScoreReader {
 public:
  /// `noun` takes the place of `score`, in the header and in messages.
  ScoreReader(FileSystem& file_system, const std::string& path, Label label,
              std::string noun = "score");

  /// One row's scores, valid until the next call; empty at the end. Throws an `InputError` with the
  /// line unless they are finite and, if they are probabilities, from 0 to 1.
  std::span<const double> next();

 private:
  std::optional<std::string_view> next_line();
  bool find_columns(const std::vector<std::string>& cells);
  void find_class_columns(const std::vector<std::string>& header);
  double parse_score(const std::string& cell, Task task) const;

  std::string path_;
  Label label_;
  std::string noun_;
  BlockReader reader_;
  TextBlock block_;
  int64_t line_ = 0;
  size_t columns_ = 0;  // 0 until the first line is read.
  std::vector<size_t> score_columns_;
  std::vector<double> scores_;
};

}  // namespace scull
