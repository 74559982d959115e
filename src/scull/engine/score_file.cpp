#include "scull/engine/score_file.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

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

DataFile one_file(FileSystem& file_system, const std::string& path, const std::string& noun) {
  const std::optional<FileInfo> info = file_system.info(path);
  if (!info || info->kind == FileInfo::Kind::kFolder)
    fail("{}: there is no such file of {}s", path, noun);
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

std::string leading_csv_cells(std::span<const std::string> texts, bool verbatim) {
  std::string line;
  for (const std::string& text : texts) line += csv_cell(text, verbatim) + ",";
  return line;
}

std::string npy_bytes(std::span<const float> scores, int64_t width) {
  using namespace std::string_literals;
  // The magic, version 1.0, and the length (118) that fills the header up to 128 bytes.
  const std::string start = "\x93NUMPY\x01\x00\x76\x00"s;
  const std::string header =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                  std::ssize(scores) / width, width);
  return start + fmt::format("{:<117}\n", header) +
         std::string(reinterpret_cast<const char*>(scores.data()), scores.size_bytes());
}

ScoreReader::ScoreReader(FileSystem& file_system, const std::string& path, Label label,
                         std::string noun)
    : path_(path),
      label_(std::move(label)),
      noun_(std::move(noun)),
      reader_(file_system, {one_file(file_system, path, noun_)}, {}) {}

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

/// Returns whether the cells, which are the first line's, are a header.
bool ScoreReader::find_columns(const std::vector<std::string>& cells) {
  columns_ = cells.size();
  if (!label_.score_names().empty()) {
    find_class_columns(cells);
    return true;
  }
  const size_t named = std::ranges::find(cells, noun_, to_lower) - cells.begin();
  score_columns_ = {std::min(named, columns_ - 1)};
  if (!parse_real(cells[score_columns_[0]])) return true;
  if (columns_ > 1) {
    fail(
        "{}:{}: a file with several columns needs a header, and a decimal point in place of a "
        "comma",
        path_, line_);
  }
  return false;
}

void ScoreReader::find_class_columns(const std::vector<std::string>& header) {
  const std::vector<std::string> names = label_.score_names();
  const size_t classes = names.size();
  if (columns_ < classes) {
    fail("{}:{}: the label has {} {}, so the file needs a header and a column for each", path_,
         line_, classes, label_.tasks.empty() ? "classes" : "tasks");
  }
  for (const std::string& name : names) {
    auto found = std::ranges::find(header, "score_" + name);
    if (found == header.end()) found = std::ranges::find(header, name);
    score_columns_.push_back(found - header.begin());
  }
  if (std::ranges::count(score_columns_, columns_) > 0) {
    std::iota(score_columns_.begin(), score_columns_.end(), columns_ - classes);
  }
}

double ScoreReader::parse_score(const std::string& cell, Task task) const {
  const double score = parse_real(cell).value_or(NAN);
  if (task == Task::kRegression || task == Task::kMatching) {
    if (std::abs(score) <= std::numeric_limits<float>::max()) return score;
    fail("{}:{}: a {} must be a finite number, but is {}", path_, line_, noun_, quote(cell));
  }
  if (score >= 0 && score <= 1) return std::abs(score);  // Not -0, whose bits would sort last.
  fail("{}:{}: a score must be a number from 0 to 1, but is {}", path_, line_, quote(cell));
}

std::span<const double> ScoreReader::next() {
  const std::optional<std::string_view> line = next_line();
  if (!line) return {};
  const std::vector<std::string> cells = split_cells(*line);
  if (columns_ == 0 && find_columns(cells)) return next();
  if (cells.size() != columns_) {
    fail("{}:{}: the line has {} columns, and the first has {}", path_, line_, cells.size(),
         columns_);
  }
  scores_.clear();
  for (const size_t column : score_columns_) {
    const Label& part = label_.tasks.empty() ? label_ : label_.tasks[scores_.size()];
    scores_.push_back(parse_score(cells[column], part.task));
  }
  return scores_;
}

}  // namespace scull
