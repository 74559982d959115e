#include "scull/data/formats/csv_layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/cell_values.h"
#include "scull/data/delimited.h"

namespace scull::formats {
namespace {

constexpr size_t kMostRecords = 300;
constexpr size_t kMostTitleRecords = 50;

struct Record {
  std::string_view text;
  std::vector<std::string> cells;
  int64_t first_line = 0;  // From 0.
  int64_t end_line = 0;

  int64_t filled() const { return std::ssize(cells) - std::ranges::count(cells, ""); }
};

/// The first records that are not empty, as one way of delimiting cuts them.
struct Table {
  Delimiting delimiting;
  std::vector<Record> records;
  /// The commonest number of cells, and the share of all lines that are in such a record.
  size_t width = 0;
  double regularity = 0;
  /// Why the first record that cannot be cut cannot be, with its line.
  std::string fault;

  Table(std::string_view head, Delimiting how) : delimiting(std::move(how)) {
    CellSplitter splitter;
    std::map<size_t, int64_t> lines_by_width;
    int64_t line = 0;
    int64_t lines_used = 0;
    for (size_t end = 0; records.size() < kMostRecords &&
                         (end = find_record_end(head, delimiting)) != std::string_view::npos;
         head.remove_prefix(end + 1)) {
      Record record{.text = head.substr(0, end), .first_line = line};
      record.end_line = line += 1 + std::ranges::count(record.text, '\n');
      while (record.text.ends_with('\r')) record.text.remove_suffix(1);
      try {
        for (const std::string_view cell : splitter.split(record.text, delimiting)) {
          record.cells.emplace_back(cell);
        }
        if (record.filled() == 0) continue;
      } catch (const BadRow& bad) {
        if (fault.empty()) fault = fmt::format("{}: {}", record.first_line + 1, bad.what());
      }
      lines_used += record.end_line - record.first_line;
      if (record.cells.empty()) continue;
      lines_by_width[record.cells.size()] += record.end_line - record.first_line;
      records.push_back(std::move(record));
    }
    for (const auto& [cells, lines] : lines_by_width) {
      const double share = static_cast<double>(lines) / static_cast<double>(lines_used);
      if (share < regularity) continue;
      regularity = share;
      width = cells;
    }
  }

  std::span<const Record> possible_headers() const {
    return std::span(records).first(std::min(records.size(), kMostTitleRecords));
  }
};

/// In logs a quote is plain text. It is taken for quoting where that makes the rows regular, or
/// where a column has it around every value.
bool shows_quoting(const Table& plain, const Table& quoted) {
  if (quoted.regularity != plain.regularity) return quoted.regularity > plain.regularity;
  const auto is_quoted = [](const std::string& cell) {
    return cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  };
  if (!quoted.fault.empty() || plain.records.empty()) return false;
  if (std::ranges::all_of(plain.records[0].cells, is_quoted)) return true;
  std::vector<size_t> quoted_cells(plain.width);
  size_t rows = 0;
  for (const Record& record : plain.records) {
    if (record.cells.size() != plain.width) continue;
    ++rows;
    for (size_t column = 0; column < plain.width; ++column) {
      const std::string& cell = record.cells[column];
      if (!is_quoted(cell)) continue;
      if (cell.find("\"\"", 1) < cell.size() - 2) return true;
      ++quoted_cells[column];
    }
  }
  return rows > 2 && std::ranges::count(quoted_cells, rows) > 0;
}

Table cut(std::string_view head, const std::string& separator, const ColumnOptions& options) {
  const bool is_usually_quoted = separator != "\t" && separator != "::" && separator != "\x01";
  if (options.quotes || is_usually_quoted) {
    return {head, {separator, options.quotes.value_or(true)}};
  }
  Table plain(head, {separator, false});
  if (head.find('"') == std::string_view::npos) return plain;
  Table quoted(head, {separator, true});
  return shows_quoting(plain, quoted) ? quoted : plain;
}

/// The ways to cut the file, the likeliest first. A separator that was given comes before all.
std::vector<Table> candidates(std::string_view head, const ColumnOptions& options) {
  std::vector<Table> tables;
  for (const char* separator : {"\t", "::", "\x01", ";", ",", "|", " "}) {
    if (options.separator == separator || head.find(separator) == std::string_view::npos) continue;
    if (Table table = cut(head, separator, options); table.width > 1) {
      tables.push_back(std::move(table));
    }
  }
  // The order above breaks ties: decimal commas, lists and words can look regular too.
  const auto rank = [](const Table& table) {
    const auto is_full = [&](const Record& record) { return record.cells.size() == table.width; };
    const auto first = std::ranges::find_if(table.records, is_full);
    return std::tuple(table.regularity >= 0.9 ? 1 : table.regularity,
                      std::all_of(first, table.records.end(), is_full),
                      first == table.records.begin());
  };
  std::ranges::stable_sort(tables, std::greater(), rank);
  if (options.separator) {
    tables.insert(tables.begin(), cut(head, *options.separator, options));
  } else {
    tables.push_back(cut(head, ",", options));
  }
  return tables;
}

std::vector<std::string> numbered(size_t count) {
  std::vector<std::string> names(count);
  for (size_t column = 0; column < count; ++column) names[column] = std::to_string(column + 1);
  return names;
}

class Survey {
 public:
  Survey(const std::string& path, const ColumnRequest& request, FileLayout& layout)
      : path_(path), request_(request), options_(request.options), layout_(layout) {
    for (const ColumnRequest::Wanted& column : request.columns) {
      if (!column.is_required) continue;
      required_.push_back(column.name);
      if (!parse_integer(column.name)) has_named_column_ = true;
    }
  }

  void run(std::string_view head) {
    const std::vector<Table> tables = candidates(head, options_);
    const auto fits = [&](const Table& table) {
      if (table.records.empty()) return false;
      if (request_.columns.empty()) return guess_layout(table);
      return find_header(table) || find_rows_by_position(table);
    };
    const auto table = std::ranges::find_if(tables, fits);
    if (table == tables.end()) return explain(head, tables);
    layout_.delimiting = table->delimiting;
    layout_.decimal = decimal_of(*table);
    check_names_are_unique();
  }

 private:
  void start_at(const Table& table, const Record& first, bool is_header) {
    layout_.has_header = is_header;
    layout_.header_lines = is_header ? first.end_line : first.first_line;
    layout_.first_line = first.text;
    if (&first == table.records.data()) return;
    log::warn_once(fmt::format("{}: what stands above line {} is taken for a title and skipped",
                               path_, first.first_line + 1));
  }

  /// A title is a line with far fewer values than the rows have.
  static const Record& below_title(const Table& table, size_t width) {
    const auto headers = table.possible_headers();
    const auto found = std::ranges::find_if(headers, [&](const Record& record) {
      return 2 * record.filled() > std::ssize(record.cells) ? 2 * record.cells.size() > width
                                                            : record.cells.size() == width;
    });
    return found == headers.end() ? headers[0] : *found;
  }

  std::vector<std::string> lacking(const Record& record) const {
    std::vector<std::string> names;
    for (const std::string& name : required_) {
      if (find_column(record.cells, name)) continue;
      const std::optional<int64_t> number = has_named_column_ ? parse_integer(name) : std::nullopt;
      if (number < 1 || number > std::ssize(record.cells)) names.push_back(name);
    }
    return names;
  }

  bool find_header(const Table& table) {
    if (!has_named_column_ && options_.header == false) return false;
    const Record* header = nullptr;
    for (const Record& record : table.possible_headers()) {
      if (!lacking(record).empty()) continue;
      // A title may be the very name that is looked for.
      const bool is_title = record.filled() == 1 && table.width > 1;
      if (header == nullptr || !is_title) header = &record;
      if (!is_title) break;
    }
    if (header == nullptr) return false;
    start_at(table, *header, true);
    layout_.columns = header->cells;
    return true;
  }

  /// Whether, under these names, the label's column holds labels.
  bool has_labels(const Table& table, const std::vector<std::string>& names) const {
    const std::optional<size_t> column = find_column(names, request_.columns[0].name);
    if (!column || !request_.could_be_label) return true;
    return std::ranges::all_of(table.records, [&](const Record& record) {
      return record.cells.size() != table.width || request_.could_be_label(record.cells[*column]);
    });
  }

  /// The names of a file with that many columns: all that training had, or those less the ones
  /// about the outcome. Empty if neither fits.
  std::vector<std::string> names_for(size_t width) const {
    std::vector<std::string> names = options_.names.value_or(
        numbered(request_.numbered_columns > 0 ? request_.numbered_columns : width));
    for (const ColumnRequest::Wanted& column : request_.columns) {
      if (names.size() <= width || !column.describes_outcome || column.is_required) continue;
      std::erase(names, column.name);
    }
    if (names.size() != width) names.clear();
    return names;
  }

  bool find_rows_by_position(const Table& table) {
    const bool has_header = options_.header.value_or(!options_.names);
    if (!options_.names && has_named_column_) return false;
    size_t width = table.width;
    std::vector<std::string> names = names_for(width);
    // Each line may end with a separator.
    const auto ends_empty = [](const Record& record) { return record.cells.back().empty(); };
    if (std::ranges::all_of(table.records, ends_empty) && !names_for(width - 1).empty() &&
        (names.empty() || (!request_.columns[0].is_required && !has_labels(table, names)))) {
      names = names_for(--width);
    }
    const auto is_there = [&](const std::string& name) {
      return find_column(names, name).has_value();
    };
    if (names.empty() || !std::ranges::all_of(required_, is_there)) return false;
    start_at(table, below_title(table, width), has_header);
    layout_.columns = std::move(names);
    return true;
  }

  /// A header has words where the rows have numbers. Where they have none, it has words that they
  /// never repeat, while they do repeat others.
  bool looks_like_header(const Table& table, const Record& first) const {
    const MissingMarks missing(options_);
    const auto is_number = [](const std::string& cell) {
      return !truth_of(cell) && read_number(cell, '.').has_value();
    };
    int votes = 0;
    bool counts_up = true;  // As pandas names columns that have no names.
    for (size_t column = 0; column < std::min(first.cells.size(), table.width); ++column) {
      const std::string& name = first.cells[column];
      counts_up = counts_up && name == std::to_string(column);
      if (missing.contains(name)) continue;
      std::multiset<std::string> values;
      for (const Record* row = &first + 1; row <= &table.records.back(); ++row) {
        if (row->cells.size() != table.width || row->text == first.text) continue;
        if (!missing.contains(row->cells[column])) values.insert(row->cells[column]);
      }
      const bool holds_numbers = !values.empty() && std::ranges::all_of(values, is_number);
      if (holds_numbers) votes += is_number(name) ? -1 : 4;
      if (!holds_numbers && values.contains(name)) votes -= 4;
    }
    return votes >= 0 || (counts_up && table.width > 3);
  }

  bool guess_layout(const Table& table) {
    const Record* first = &below_title(table, table.width);
    // A spreadsheet pads a title to the table's width.
    const Record* below = first;
    while (below->filled() == 1 && table.width > 1 && below != &table.possible_headers().back())
      ++below;
    if (looks_like_header(table, *below)) first = below;
    const bool has_header = options_.header.value_or(looks_like_header(table, *first));
    start_at(table, *first, has_header);
    layout_.columns = options_.names.value_or(has_header ? first->cells : numbered(table.width));
    return true;
  }

  /// What the columns of numbers show about the decimal mark.
  struct Marks {
    /// Whether some column can only be read with a decimal point, or comma.
    bool needs_point = false;
    bool needs_comma = false;
    /// From columns that can be read both ways: a cell such as 1.234, and whether one is like
    /// 1,234.
    std::string open_point;
    bool has_open_comma = false;
  };

  void add_marks(const Table& table, size_t column, Marks& marks) const {
    int with_point = 0;
    int with_comma = 0;
    int with_neither = 0;
    Marks open;
    for (const Record& record : table.records) {
      if (record.first_line < layout_.header_lines || column >= record.cells.size()) continue;
      const std::string& cell = record.cells[column];
      if (cell.find_first_of(".,") == std::string::npos) continue;
      const bool point = is_number_with(cell, '.');
      const bool comma = is_number_with(cell, ',');
      with_point += point ? 1 : 0;
      with_comma += comma ? 1 : 0;
      with_neither += point || comma ? 0 : 1;
      if (point && comma && cell.find('.') != std::string::npos) open.open_point = cell;
      if (point && comma && cell.find(',') != std::string::npos) open.has_open_comma = true;
    }
    // Lists of ids look like numbers now and then.
    if (10 * with_neither > std::max(with_point, with_comma)) return;
    marks.needs_point = marks.needs_point || with_point > with_comma;
    marks.needs_comma = marks.needs_comma || with_comma > with_point;
    if (with_point != with_comma) return;
    if (marks.open_point.empty()) marks.open_point = open.open_point;
    marks.has_open_comma = marks.has_open_comma || open.has_open_comma;
  }

  char decimal_of(const Table& table) const {
    Marks marks;
    for (const size_t column : number_positions()) add_marks(table, column, marks);
    const std::string& separator = table.delimiting.separator;
    const bool is_given = options_.decimal && options_.separator.value_or(separator) == separator;
    if (marks.needs_point && !marks.needs_comma) return '.';
    if (marks.needs_comma && !marks.needs_point && (separator == ";" || marks.open_point.empty()))
      return ',';
    if (is_given) return options_.decimal.value_or(".")[0];
    if (separator == ",") return '.';
    if (marks.needs_point) return 0;
    if (marks.open_point.empty()) return separator == ";" && marks.has_open_comma ? ',' : 0;
    if (separator != ";" && !marks.needs_comma) return 0;
    fail(
        "{}: in {} the point could be a decimal mark or stand between thousands, and no other "
        "number shows which. Set data.decimal to \".\" or \",\" to say which mark is the decimal",
        path_, quote(marks.open_point));
  }

  std::vector<size_t> number_positions() const {
    std::vector<size_t> positions;
    for (const ColumnRequest::Wanted& column : request_.columns) {
      if (!column.holds_numbers) continue;
      if (const auto position = csv_position(layout_, column.name)) positions.push_back(*position);
    }
    return positions;
  }

  void check_names_are_unique() const {
    std::map<std::string, int> spelt;
    std::map<std::string, int> in_any_case;
    for (const std::string& name : layout_.columns) {
      ++spelt[name];
      ++in_any_case[to_lower(name)];
    }
    for (const ColumnRequest::Wanted& column : request_.columns) {
      const int exact = spelt[column.name];
      if (exact == 1 || (exact == 0 && in_any_case[to_lower(column.name)] <= 1)) continue;
      fail("{}:{}: several columns are named {}. Rename all but one", path_, layout_.header_lines,
           quote(column.name));
    }
  }

  void explain(std::string_view head, const std::vector<Table>& tables) const {
    for (const Table& table : tables) {
      if (!table.fault.empty() && table.regularity < 0.5) fail("{}:{}", path_, table.fault);
    }
    if (trim(head).starts_with('{')) {
      fail("{} looks like JSON Lines, and is being read as CSV. Set data.format: jsonl", path_);
    }
    if (tables[0].records.empty()) {
      if (head.find('"') == std::string_view::npos) return;  // Nothing but empty rows.
      fail("{}: a quote opens in the first row and is never closed", path_);
    }
    if (options_.names) {
      fail("{}: the rows have {} cells, and data.columns names {} columns, which must include {}",
           path_, tables[0].width, options_.names->size(), list_names(required_));
    }
    const Record* nearest = &below_title(tables[0], tables[0].width);
    for (const Table& table : tables) {
      for (const Record& record : table.possible_headers()) {
        if (lacking(record).size() < lacking(*nearest).size()) nearest = &record;
      }
    }
    if (!has_named_column_) {
      fail("{}: the rows have {} cells, which does not fit the columns {}", path_, tables[0].width,
           list_names(required_));
    }
    const std::vector<std::string> absent = lacking(*nearest);
    fail("{}:{}: the header has no column {}. It has {}{}", path_, nearest->first_line + 1,
         list_names(absent), list_names(nearest->cells),
         absent.size() == required_.size()
             ? ". If the file has no header, name its columns in data.columns"
             : "");
  }

  const std::string& path_;
  const ColumnRequest& request_;
  const ColumnOptions& options_;
  FileLayout& layout_;
  std::vector<std::string> required_;
  bool has_named_column_ = false;
};

}  // namespace

void survey_csv(const std::string& path, std::string_view head, const ColumnRequest& request,
                FileLayout& layout) {
  Survey(path, request, layout).run(head);
}

std::optional<size_t> csv_position(const FileLayout& layout, std::string_view column) {
  if (const std::optional<size_t> named = find_column(layout.columns, column)) return named;
  const int64_t number = parse_integer(column).value_or(0);
  // Numbered columns have been found above, or else have been left out of this file.
  const bool is_numbered = !layout.columns.empty() && parse_integer(layout.columns.back());
  if (is_numbered || number < 1 || number > std::ssize(layout.columns)) return std::nullopt;
  return number - 1;
}

}  // namespace scull::formats
