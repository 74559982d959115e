#include "scull/engine/score_file.h"

#include <algorithm>
#include <cmath>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull {
namespace {

/// Quotes hide commas and are dropped, which is all that finding one number needs.
std::vector<std::string> split_cells(std::string_view line) {
  std::vector<std::string> cells(1);
  bool in_quotes = false;
  for (const char c : line) {
    if (c == '"') {
      in_quotes = !in_quotes;
    } else if (c == ',' && !in_quotes) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) cell = std::string(trim(cell));
  return cells;
}

DataFile one_file(FileSystem& file_system, const std::string& path) {
  const std::optional<FileInfo> info = file_system.info(path);
  if (!info || info->kind == FileInfo::Kind::kFolder)
    fail("{}: there is no such file of scores", path);
  return {path, *info};
}

}  // namespace

std::string csv_cell(std::string_view text, bool verbatim) {
  const auto is_number = [](std::string_view word) { return parse_real(word).has_value(); };
  const bool is_formula =
      trim(text).find_first_of("=+-@") == 0 && !std::ranges::all_of(split(text, ' '), is_number);
  std::string cell = (is_formula && !verbatim ? "'" : "") + std::string(text);
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string npy_bytes(std::span<const float> scores) {
  using namespace std::string_literals;
  // The magic, version 1.0, and the length (118) that fills the header up to 128 bytes.
  const std::string start = "\x93NUMPY\x01\x00\x76\x00"s;
  const std::string header =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, 1), }}", scores.size());
  return start + fmt::format("{:<117}\n", header) +
         std::string(reinterpret_cast<const char*>(scores.data()), scores.size_bytes());
}

ScoreReader::ScoreReader(FileSystem& file_system, const std::string& path)
    : path_(path), reader_(file_system, {one_file(file_system, path)}, 0, 0) {}

std::optional<std::string_view> ScoreReader::next_line() {
  while (true) {
    while (block_.text.empty()) {
      if (block_.is_overlong_line) fail("{}:{}: the line is too long", path_, line_ + 1);
      if (!block_.damage.empty()) fail("{}:{}: {}", path_, line_ + 1, block_.damage);
      if (!reader_.next(block_)) return std::nullopt;
    }
    const std::string_view line = block_.text.substr(0, block_.text.find('\n'));
    block_.text.remove_prefix(line.size() + 1);
    ++line_;
    if (!trim(line).empty()) return line;
  }
}

std::optional<double> ScoreReader::next() {
  const std::optional<std::string_view> line = next_line();
  if (!line) return std::nullopt;
  const std::vector<std::string> cells = split_cells(*line);
  if (columns_ == 0) {
    columns_ = cells.size();
    const size_t named = std::ranges::find(cells, "score", to_lower) - cells.begin();
    score_column_ = std::min(named, columns_ - 1);
    if (!parse_real(cells[score_column_])) return next();
    if (columns_ > 1) {
      fail(
          "{}:{}: a file with several columns needs a header, and a decimal point in place of a "
          "comma",
          path_, line_);
    }
  }
  if (cells.size() != columns_) {
    fail("{}:{}: the line has {} columns, and the first has {}", path_, line_, cells.size(),
         columns_);
  }
  const double score = parse_real(cells[score_column_]).value_or(-1);
  if (std::isnan(score) || score < 0 || score > 1) {
    fail("{}:{}: a score must be a number from 0 to 1, but is {}", path_, line_,
         quote(cells[score_column_]));
  }
  return std::abs(score);  // Not -0, whose bits would sort last.
}

}  // namespace scull
