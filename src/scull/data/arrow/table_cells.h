#pragma once

#include <span>
#include <vector>

#include "scull/data/arrow/array_values.h"
#include "scull/data/arrow/table_reader.h"
#include "scull/data/arrow/value_text.h"

namespace scull {

/// Gives the rows of tables as the cells that a CSV file of them would have, on one thread. Null
/// and NaN are missing.
class TableCells {
 public:
  /// Says for each wanted column how `read` is to give it, if at all.
  TableCells(const std::vector<std::optional<Cell::Use>>& uses, const ColumnOptions& options);

  /// The rows stay valid until the next call.
  void enter(const TableRows& rows);
  /// `row` is one of `TableRows::rows`. Valid until the next call. Throws `BadRow`.
  std::span<const Cell> read(int64_t row);

  /// The cell of a row, where it must hold one value. Valid until `read` or `drop_texts`.
  std::string_view single_text(size_t column, int64_t row);
  std::string_view text_of(const ArrayValues& values, int64_t index);
  void drop_texts() { texts_.clear(); }

  /// Of no type if the column is a constant.
  const ArrayValues& values(size_t column) const { return columns_[column].values; }
  /// Whether `data.missing` names any number.
  bool has_missing_numbers() const { return !missing_numbers_.empty(); }

 private:
  struct Column {
    Cell::Use use = Cell::Use::kText;
    ArrayValues values;
    ArrayValues items;  // Of a list.
    const std::string* constant = nullptr;
    std::vector<std::string_view> texts;
    std::vector<float> numbers;
  };

  bool is_marked_missing(double number) const;
  bool decode_number(const ArrayValues& values, int64_t index, float& number) const;
  std::string_view number_text(const ArrayValues& values, int64_t index);
  void read_list(Column& column, int64_t row, Cell& cell);

  std::vector<double> missing_numbers_;
  std::vector<Column> columns_;
  std::vector<size_t> read_columns_;
  std::vector<Cell> cells_;
  ValueTexts texts_;
};

}  // namespace scull
