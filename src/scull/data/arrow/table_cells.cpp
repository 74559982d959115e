#include "scull/data/arrow/table_cells.h"

#include <algorithm>
#include <cmath>

#include "scull/base/text.h"

namespace scull {
namespace {

using Kind = ArrowType::Kind;

Range items_in(const ArrayValues& lists, int64_t row) {
  if (lists.is_null(row)) return {};
  if (lists.kind == Kind::kList) return {lists.signed_at(row), lists.signed_at(row + 1)};
  return {(lists.offset + row) * lists.width, (lists.offset + row + 1) * lists.width};
}

}  // namespace

TableCells::TableCells(const std::vector<std::optional<Cell::Use>>& uses,
                       const ColumnOptions& options)
    : columns_(uses.size()), cells_(uses.size()) {
  for (size_t column = 0; column < uses.size(); ++column) {
    columns_[column].use = uses[column].value_or(Cell::Use::kText);
    if (uses[column]) read_columns_.push_back(column);
  }
  for (const std::string& mark : options.missing.value_or(std::vector<std::string>())) {
    if (const std::optional<double> number = parse_real(mark)) missing_numbers_.push_back(*number);
  }
}

void TableCells::enter(const TableRows& rows) {
  for (size_t position = 0; position < columns_.size(); ++position) {
    const TableRows::Source& source = rows.columns[position];
    Column& column = columns_[position];
    column.constant = source.array == nullptr ? &source.constant : nullptr;
    column.values = {};
    if (column.constant != nullptr) continue;
    column.values = ArrayValues(*source.array, *source.type);
    if (source.type->is_list())
      column.items = ArrayValues(*source.array->children[0], source.type->parts[0]);
  }
}

inline bool TableCells::is_marked_missing(double number) const {
  return !missing_numbers_.empty() && std::ranges::count(missing_numbers_, number) > 0;
}

/// It takes only the plain cases. All others go the way of text, which alone defines what a value
/// means.
inline bool TableCells::decode_number(const ArrayValues& values, int64_t index,
                                      float& number) const {
  if (!values.is_number()) return false;
  const double real = values.real_at(index);
  if (values.is_null(index) || is_marked_missing(real)) {
    number = NAN;
    return true;
  }
  if (std::abs(real) > std::numeric_limits<float>::max()) return false;
  number = static_cast<float>(real + 0.0);  // The text of a negative zero has no sign.
  return true;
}

std::string_view TableCells::number_text(const ArrayValues& values, int64_t index) {
  const double real = values.real_at(index);
  if (is_marked_missing(real)) return {};
  if (values.kind == Kind::kSigned) return texts_.integer(values.signed_at(index));
  if (values.kind == Kind::kUnsigned) return texts_.integer(values.unsigned_at(index));
  return values.width == 8 ? texts_.real(real) : texts_.real(static_cast<float>(real));
}

std::string_view TableCells::text_of(const ArrayValues& values, int64_t index) {
  if (values.is_null(index)) return {};
  switch (values.kind) {
    case Kind::kText:
    case Kind::kTextView:
    case Kind::kFixedText: {
      const std::string_view text = values.text_at(index);
      const bool is_bare = !text.empty() && text.front() > ' ' && text.back() > ' ';
      return texts_.copy(is_bare ? text : trim(text));
    }
    case Kind::kSigned:
    case Kind::kUnsigned:
    case Kind::kFloat:
      return number_text(values, index);
    case Kind::kBool:
      return texts_.copy(ArrayValues::bit_at(values.data, values.offset + index) ? "true"
                                                                                 : "false");
    case Kind::kDecimal:
      return texts_.decimal(
          {values.data + (values.offset + index) * values.width, static_cast<size_t>(values.width)},
          values.type->scale);
    case Kind::kTime:
      return texts_.time(values.signed_at(index), *values.type);
    case Kind::kDictionary: {
      const ArrowArray& dictionary = *values.array->dictionary;
      const uint64_t code = values.code_at(index);
      if (std::cmp_greater_equal(code, dictionary.length)) {
        throw BadRow(fmt::format("a dictionary has no entry {}", static_cast<int64_t>(code)));
      }
      return text_of(ArrayValues(dictionary, values.type->parts[0]), static_cast<int64_t>(code));
    }
    default:
      return {};
  }
}

void TableCells::read_list(Column& column, int64_t row, Cell& cell) {
  const Range items = items_in(column.values, row);
  const int64_t first = items.begin;
  const int64_t count = items.size();
  if (count == 0) return;
  if (std::cmp_greater(count, kMostListItems)) reject_long_list();

  if (column.use == Cell::Use::kNumbers) {
    column.numbers.resize(count);
    int64_t item = 0;
    while (item < count && decode_number(column.items, first + item, column.numbers[item])) ++item;
    cell.numbers = column.numbers;
    cell.is_decoded = item == count;
    if (cell.is_decoded) return;
  }
  column.texts.resize(count);
  for (int64_t item = 0; item < count; ++item)
    column.texts[item] = text_of(column.items, first + item);
  cell.is_list = true;
  cell.items = column.texts;
}

std::string_view TableCells::single_text(size_t column, int64_t row) {
  Column& source = columns_[column];
  if (source.constant != nullptr) return texts_.copy(*source.constant);
  if (!source.values.type->is_list()) return text_of(source.values, row);
  const Range items = items_in(source.values, row);
  if (items.size() > 1) throw BadRow("it has a list, where one value is needed");
  return items.size() == 0 ? "" : text_of(source.items, items.begin);
}

std::span<const Cell> TableCells::read(int64_t row) {
  texts_.clear();
  for (const size_t position : read_columns_) {
    Column& column = columns_[position];
    Cell& cell = cells_[position] = {};
    if (column.constant != nullptr) {
      cell.text = texts_.copy(*column.constant);
    } else if (column.values.type->is_list()) {
      read_list(column, row, cell);
    } else {
      cell.text = text_of(column.values, row);
    }
  }
  return cells_;
}

}  // namespace scull
