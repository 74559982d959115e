#include "scull/data/column_sample.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/cell_values.h"
#include "scull/data/delimited.h"
#include "scull/data/first_look.h"

namespace scull {
namespace {

constexpr int64_t kMostRows = 200'000;
constexpr int64_t kMostCells = 8'000'000;
constexpr int64_t kMostBytes = 128 << 20;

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
  Collector(ColumnSample& sample, const ColumnRequest& request)
      : sample_(sample), missing_(request.options), positions_(request.columns.size()) {
    sample.label.name = request.columns[0].name;
    for (size_t cell = 1; cell < request.columns.size(); ++cell) {
      sample.columns.push_back({request.columns[cell].name});
    }
  }

  /// Returns false once it has enough.
  bool add(std::span<const Cell> cells, size_t bytes) {
    const int64_t rows = std::ssize(sample_.label.rows);
    bytes_ += static_cast<int64_t>(bytes);
    if (rows >= kMostRows || rows * std::ssize(cells) >= kMostCells || bytes_ >= kMostBytes) {
      sample_.is_whole = false;
      // A file may be sorted by its label.
      if (sample_.label.texts.size() > 1) return false;
      const std::string label = text_of(cells[0]);
      if (missing_.contains(label) || positions_[0].contains(label)) return true;
    }
    for (size_t cell = 0; cell < cells.size(); ++cell) {
      SampledColumn& column = cell == 0 ? sample_.label : sample_.columns[cell - 1];
      std::string text = text_of(cells[cell]);
      if (missing_.contains(text)) {
        column.rows.push_back(SampledColumn::kMissing);
        continue;
      }
      const auto [entry, is_new] = positions_[cell].try_emplace(text, column.texts.size());
      if (is_new) {
        column.texts.push_back(std::move(text));
        column.counts.push_back(0);
      }
      ++column.counts[entry->second];
      column.rows.push_back(entry->second);
    }
    return true;
  }

 private:
  std::string text_of(const Cell& cell) const {
    if (!cell.is_list) return std::string(plain_id(cell.text, sample_.layout.decimal));
    return fmt::format("{}", fmt::join(cell.items, std::string(1, SampledColumn::kItemSeparator)));
  }

  ColumnSample& sample_;
  MissingMarks missing_;
  std::vector<std::unordered_map<std::string, int32_t>> positions_;
  int64_t bytes_ = 0;
};

/// Returns false once the collector has enough.
bool collect(const TextBlock& block, const std::string& path, int64_t& line, CellReader& reader,
             std::span<Cell> cells, Collector& collector) {
  line += block.skipped_lines;
  if (block.is_overlong_line) {
    fail("{}:{}: the line is longer than the limit of {} bytes", path, line + 1, kLongestLine);
  }
  reader.enter_file(*block.layout);
  for (std::string_view rest = block.text; !rest.empty();) {
    std::string_view record = rest.substr(0, find_record_end(rest, block.layout->delimiting));
    rest.remove_prefix(std::min(record.size() + 1, rest.size()));
    const int64_t first_line = line + 1;
    line += 1 + std::ranges::count(record, '\n');
    if (record.starts_with(kUtf8Bom)) record.remove_prefix(kUtf8Bom.size());
    while (record.ends_with('\r')) record.remove_suffix(1);
    try {
      if (trim(record).empty() || !reader.read(record, cells)) continue;
    } catch (const BadRow& bad) {
      fail("{}:{}: {}", path, first_line, bad.what());
    }
    if (!collector.add(cells, record.size())) return false;
  }
  if (!block.damage.empty()) fail("{}:{}: {}", path, line + 1, block.damage);
  return true;
}

}  // namespace

int64_t SampledColumn::present() const { return std::reduce(counts.begin(), counts.end()); }

std::string guess_format(FileSystem& file_system, const std::vector<DataFile>& files) {
  BlockReader reader(file_system, files, {});
  TextBlock block;
  if (!reader.next(block)) return "csv";
  for (std::string_view line : split(block.text, '\n')) {
    line = trim(line);
    if (line.starts_with('{')) return "jsonl";
    line = trim(line.substr(0, line.find('#')));
    std::string spaced(line);
    std::ranges::replace(spaced, '\t', ' ');
    std::vector<std::string_view> tokens = split(spaced, ' ');
    std::erase(tokens, "");
    if (tokens.empty() || (tokens.size() == 1 && parse_real(tokens[0]))) continue;
    const auto is_pair = [](std::string_view token) {
      return token.find(':') < token.size() - 1 && token.find("::") == std::string_view::npos &&
             token.find_first_of(",;\"") == std::string_view::npos;
    };
    if (!std::all_of(tokens.begin() + 1, tokens.end(), is_pair)) break;
    if (is_pair(tokens[0])) return "slot";
    if (tokens.size() == 1 || !parse_real(tokens[0])) break;
    return std::ranges::count(tokens.back(), ':') == 2 ? "libffm" : "libsvm";
  }
  return "csv";
}

ColumnSample sample_columns(FileSystem& file_system, const std::vector<DataFile>& files,
                            const std::string& format, const ColumnOptions& options,
                            const std::string& label) {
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
  Collector collector(sample, request);
  int64_t line = 0;
  size_t file = 0;
  for (TextBlock block; reader.next(block);) {
    if (std::exchange(file, block.file) != block.file) line = 0;
    if (!collect(block, files[file].path, line, *cell_reader, cells, collector)) break;
  }
  if (sample.label.rows.empty()) fail("{}: there is no row", files[0].path);
  return sample;
}

}  // namespace scull
