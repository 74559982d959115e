#include "scull/data/column_sample.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "scull/base/interruption.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/arrow/table_cells.h"
#include "scull/data/cell_values.h"
#include "scull/data/delimited.h"
#include "scull/data/first_look.h"
#include "scull/data/label_encoder.h"

namespace scull {
namespace {

constexpr int64_t kMostRows = 200'000;
constexpr int64_t kMostCells = 8'000'000;
constexpr int64_t kMostBytes = 128 << 20;
constexpr int64_t kMostScannedBytes = 1 << 30;

/// Beyond this many, indices or an object's keys are the ids of one list, and not columns.
constexpr int64_t kMostNamedItems = 200;

std::string resolve_label(const std::vector<std::string>& columns, const std::string& format,
                          const std::string& label, const std::string& path) {
  if (format.starts_with("lib") && label == "1") return "label";
  if (const std::optional<size_t> named = find_column(columns, label)) return columns[*named];
  const int64_t number = parse_integer(label).value_or(0);
  if (number >= 1 && number <= std::ssize(columns)) return columns[number - 1];
  fail("{} has no column {}. Give --label one of {}, or a number from 1 to {}", path, quote(label),
       list_names(columns), columns.size());
}

/// Empty if the line could be in several.
std::string_view format_of_line(std::string_view line) {
  if (line.starts_with('{')) return "jsonl";
  std::string spaced(line.substr(0, line.find('#')));
  std::ranges::replace(spaced, '\t', ' ');
  std::vector<std::string_view> tokens = split(spaced, ' ');
  std::erase(tokens, "");
  if (tokens.empty() || (tokens.size() == 1 && parse_real(tokens[0]))) return "";
  const auto is_pair = [](std::string_view token) {
    return token.find(':') < token.size() - 1 && token.find("::") == std::string_view::npos &&
           token.find_first_of(",;\"") == std::string_view::npos;
  };
  if (tokens.size() == 1 || !std::all_of(tokens.begin() + 1, tokens.end(), is_pair)) return "csv";
  if (is_pair(tokens[0])) return "slot";
  if (!parse_real(tokens[0])) return "csv";
  return std::ranges::count(tokens.back(), ':') == 2 ? "libffm" : "libsvm";
}

/// The columns that stand for everything in a row once.
std::vector<std::string> columns_to_sample(const ColumnSample& sample, const std::string& label) {
  std::vector<std::string> names = sample.layout.columns;
  std::erase_if(names, [&](const std::string& name) { return name == label || name.empty(); });
  if (sample.format.starts_with("lib")) {
    if (std::ssize(names) > kMostNamedItems) return {"features"};
    std::erase(names, "qid");
    if (sample.format == "libffm") std::erase(names, "features");
  }
  if (sample.format != "jsonl") return names;
  std::set<std::string> dropped;
  for (const std::string& outer : sample.layout.columns) {
    const auto is_inner = [&](const std::string& name) {
      return name.size() > outer.size() && name[outer.size()] == '.' && name.starts_with(outer);
    };
    const int64_t inner = std::ranges::count_if(sample.layout.columns, is_inner);
    if (inner > kMostNamedItems && !is_inner(label)) {
      std::ranges::copy_if(names, std::inserter(dropped, dropped.end()), is_inner);
    } else if (inner > 0) {
      dropped.insert(outer);
    }
  }
  std::erase_if(names, [&](const std::string& name) { return dropped.contains(name); });
  return names;
}

class Collector {
 public:
  Collector(ColumnSample& sample, const ColumnRequest& request, int64_t max_bad_rows)
      : sample_(sample),
        max_bad_rows_(max_bad_rows),
        missing_(request.options),
        positions_(request.columns.size()) {
    sample.label.name = request.columns[0].name;
    for (size_t cell = 1; cell < request.columns.size(); ++cell) {
      sample.columns.push_back({request.columns[cell].name});
    }
  }

  /// Returns false once it has enough.
  bool add(std::span<const Cell> cells, size_t bytes) {
    check_interruption();
    const int64_t rows = std::ssize(sample_.label.rows);
    bytes_ += static_cast<int64_t>(bytes);
    if (rows >= kMostRows || rows * std::ssize(cells) >= kMostCells || bytes_ >= kMostBytes) {
      sample_.is_whole = false;
      // A file may be sorted by its label, so a row with a new one joins the sample.
      const std::string label = text_of(cells[0]);
      const size_t known = sample_.label.texts.size();
      const bool is_missing = missing_.contains(label);
      if (is_missing || known > kMostClasses || positions_[0].contains(label)) {
        if (is_missing || known <= kMostClasses) count(0, cells[0]);
        return known < 2 || bytes_ < kMostScannedBytes;
      }
    }
    for (size_t cell = 0; cell < cells.size(); ++cell)
      column(cell).rows.push_back(count(cell, cells[cell]));
    return true;
  }

  /// Skips a bad row, or throws if that is one too many.
  void reject(const std::string& fault) {
    constexpr int64_t kMostWarnings = 10;
    check_interruption();
    if (++sample_.bad_rows > max_bad_rows_) {
      fail("{}. That is bad row number {}. Mend it, or skip up to N with -o runner.max_bad_rows=N",
           fault, sample_.bad_rows);
    }
    if (sample_.bad_rows <= kMostWarnings) log::warn_once(fault + ". The row is skipped");
  }

 private:
  SampledColumn& column(size_t cell) {
    return cell == 0 ? sample_.label : sample_.columns[cell - 1];
  }

  /// Returns the position of the cell's text.
  int32_t count(size_t index, const Cell& cell) {
    SampledColumn& into = column(index);
    into.has_lists = into.has_lists || cell.is_list;
    std::string text = text_of(cell);
    if (missing_.contains(text)) {
      ++into.missing;
      into.missing_marks.insert(text);
      return SampledColumn::kMissing;
    }
    const auto [entry, is_new] = positions_[index].try_emplace(text, into.texts.size());
    if (is_new) {
      into.texts.push_back(std::move(text));
      into.counts.push_back(0);
    }
    ++into.counts[entry->second];
    return entry->second;
  }

  std::string text_of(const Cell& cell) const {
    if (!cell.is_list) return std::string(plain_id(cell.text, sample_.layout.decimal));
    return fmt::format("{}", fmt::join(cell.items, std::string(1, SampledColumn::kItemSeparator)));
  }

  ColumnSample& sample_;
  int64_t max_bad_rows_;
  MissingMarks missing_;
  std::vector<std::unordered_map<std::string, int32_t>> positions_;
  int64_t bytes_ = 0;
};

/// Returns false once the collector has enough.
bool collect(const TextBlock& block, const std::string& path, int64_t& line, CellReader& reader,
             std::span<Cell> cells, Collector& collector) {
  line += block.skipped_lines;
  if (block.is_overlong_line) {
    collector.reject(fmt::format("{}:{}: {}", path, ++line, line_too_long()));
  }
  reader.enter_file(*block.layout);
  for (std::string_view rest = block.text; !rest.empty();) {
    std::string_view record = rest.substr(0, find_record_end(rest, block.layout->delimiting));
    rest.remove_prefix(std::min(record.size() + 1, rest.size()));
    const int64_t first_line = line + 1;
    line += 1 + std::ranges::count(record, '\n');
    record = without_bom(record);
    while (record.ends_with('\r')) record.remove_suffix(1);
    try {
      if (trim(record).empty() || !reader.read(record, cells)) continue;
    } catch (const BadRow& bad) {
      collector.reject(fmt::format("{}:{}: {}", path, first_line, bad.what()));
      continue;
    }
    if (!collector.add(cells, record.size())) return false;
  }
  if (!block.damage.empty()) fail("{}:{}: {}", path, line + 1, block.damage);
  return true;
}

SampledColumn::Typed typed_as(const ArrowType& type) {
  using Kind = ArrowType::Kind;
  const Kind kind = type.innermost().kind;
  if (type.kind == Kind::kDictionary || kind == Kind::kText || kind == Kind::kTextView ||
      kind == Kind::kFixedText) {
    return SampledColumn::Typed::kText;
  }
  return kind == Kind::kFloat ? SampledColumn::Typed::kReal : SampledColumn::Typed::kUnknown;
}

/// Returns false once the collector has enough.
bool collect(const TableRows& rows, const std::string& path, TableCells& reader,
             Collector& collector) {
  reader.enter(rows);
  for (int64_t row = rows.rows.begin; row < rows.rows.end; ++row) {
    try {
      const std::span<const Cell> cells = reader.read(row);
      size_t bytes = 0;
      for (const Cell& cell : cells)
        bytes += cell.is_list ? 8 * cell.items.size() : cell.text.size() + 1;
      if (!collector.add(cells, bytes)) return false;
    } catch (const BadRow& bad) {
      const int64_t number = rows.rows_before + row - rows.rows.begin + 1;
      collector.reject(fmt::format("{}: row {}: {}", path, number, bad.what()));
    }
  }
  return true;
}

ColumnSample sample_tables(FileSystem& file_system, const std::vector<DataFile>& files,
                           const ColumnOptions& options, const std::string& label,
                           int64_t max_bad_rows) {
  ColumnSample sample{std::string(kTableFormat)};
  const std::vector<TableColumn> columns = first_columns(file_system, files);
  std::vector<std::string>& all = sample.layout.columns;
  for (const TableColumn& column : columns) all.push_back(column.name);
  ColumnRequest request{.options = options};
  request.columns.push_back({resolve_label(all, sample.format, label, files[0].path)});
  std::vector<SampledColumn::Typed> types;
  for (const auto& [name, type] : columns) {
    // pandas keeps its row labels under such names.
    if (name == request.columns[0].name || name.empty() || name.starts_with("__index_level_"))
      continue;
    if (std::ranges::count(all, name) > 1) {
      log::warn_once(fmt::format("several columns are named {}, and are left out", quote(name)));
    } else if (!type.is_readable()) {
      log::warn_once(
          fmt::format("the column {} holds {}, and is left out", quote(name), type.describe()));
    } else {
      request.columns.push_back({name});
      types.push_back(typed_as(type));
    }
  }

  Collector collector(sample, request, max_bad_rows);
  for (size_t column = 0; column < types.size(); ++column)
    sample.columns[column].typed = types[column];
  TableReader reader(file_system, files, request);
  TableCells cells(std::vector(request.columns.size(), std::optional(Cell::Use::kText)), options);
  while (const TableRows* rows = reader.next()) {
    if (!collect(*rows, files[rows->file].path, cells, collector)) break;
  }
  if (sample.label.rows.empty()) fail("{}: there is no row", files[0].path);
  return sample;
}

}  // namespace

int64_t SampledColumn::present() const { return std::reduce(counts.begin(), counts.end()); }

std::string guess_format(FileSystem& file_system, const std::vector<DataFile>& files) {
  if (are_tables(file_system, files)) return std::string(kTableFormat);
  BlockReader reader(file_system, files, {});
  TextBlock block;
  if (!reader.next(block)) return "csv";
  // By a vote, since a title can look like anything.
  constexpr int kVotes = 21;
  std::map<std::string_view, int> votes;
  int cast = 0;
  for (const std::string_view line : split(block.text, '\n')) {
    const std::string_view format = format_of_line(trim(line));
    if (format.empty()) continue;
    ++votes[format];
    if (++cast == kVotes) break;
  }
  const auto most =
      std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
  return most == votes.end() ? "csv" : std::string(most->first);
}

ColumnSample sample_columns(FileSystem& file_system, const std::vector<DataFile>& files,
                            const std::string& format, const ColumnOptions& options,
                            const std::string& label, int64_t max_bad_rows) {
  if (are_tables(file_system, files)) {
    return sample_tables(file_system, files, options, label, max_bad_rows);
  }
  if (format == kTableFormat) fail("{} is not a Parquet file", files[0].path);
  const ColumnFormat& reading = column_format(format);
  ColumnRequest request{.options = options};
  ColumnSample sample{format};
  // A line that has the label's name is the header, whatever it looks like.
  if (format == "csv" && !parse_integer(label)) request.columns = {{label}};
  sample.layout = first_layout(file_system, files, reading, request);

  const std::vector<std::string>& all = sample.layout.columns;
  request.columns = {{resolve_label(all, format, label, files[0].path), true, true, true}};
  for (const std::string& name : columns_to_sample(sample, request.columns[0].name)) {
    if (std::ranges::count(all, name) > 1) {
      log::warn_once(fmt::format("several columns are named {}, and are left out", quote(name)));
    } else {
      request.columns.push_back({.name = name, .holds_numbers = true});
    }
  }
  if (format == "csv") {
    request.options.separator = sample.layout.delimiting.separator;
    request.options.header = sample.layout.has_header;
    sample.layout = first_layout(file_system, files, reading, request);
  }

  BlockReader reader(file_system, files, column_reading(reading, request));
  const std::unique_ptr<CellReader> cell_reader = reading.make_reader(request);
  std::vector<Cell> cells(request.columns.size());
  Collector collector(sample, request, max_bad_rows);
  int64_t line = 0;
  size_t file = 0;
  for (TextBlock block; reader.next(block);) {
    if (std::exchange(file, block.file) != block.file) line = 0;
    if (sample.encoding.empty()) sample.encoding = block.other_encoding;
    if (!collect(block, files[file].path, line, *cell_reader, cells, collector)) break;
  }
  if (sample.label.rows.empty()) fail("{}: there is no row", files[0].path);
  return sample;
}

}  // namespace scull
