#include "scull/capi/c_rows.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull::capi {
namespace {

constexpr char kEndOfItem = SCULL_END_OF_ITEM[0];

const scull_rows& checked(const scull_rows* rows) {
  constexpr size_t kMostCount = INT32_MAX;
  if (rows == nullptr) fail("rows is null");
  if (rows->row_count > kMostCount || rows->column_count > kMostCount) {
    fail("rows has {} rows of {} columns, and the limit of each is {}", rows->row_count,
         rows->column_count, kMostCount);
  }
  if (rows->cells == nullptr && rows->row_count > 0) fail("rows->cells is null");
  if (rows->columns != nullptr &&
      std::ranges::count(std::span(rows->columns, rows->column_count), nullptr) > 0) {
    fail("one of rows->columns is null");
  }
  return *rows;
}

}  // namespace

std::vector<const char*> column_names(const RawFormat& format) {
  std::vector<const char*> names;
  names.reserve(format.columns().size());
  for (const RawFormat::Column& column : format.columns()) names.push_back(column.name.c_str());
  return names;
}

CRows::CRows(const RawFormat& format, const scull_rows* rows) : given_(checked(rows)) {
  const size_t count = format.columns().size();
  if (given_.columns == nullptr && given_.column_count != count) {
    fail("rows without names must have the model's {} columns, and these have {}", count,
         given_.column_count);
  }
  positions_.reserve(count);
  for (const RawFormat::Column& column : format.columns()) positions_.push_back(find(column.name));
}

size_t CRows::find(const std::string& name) const {
  if (given_.columns == nullptr) return positions_.size();
  const std::span given(given_.columns, given_.column_count);
  // Columns mostly come in the model's order.
  const size_t guess = positions_.empty() ? 0 : positions_.back() + 1;
  if (guess < given.size() && name == given[guess]) return guess;
  const auto found = std::ranges::find_if(given, [&](const char* other) { return name == other; });
  if (found != given.end()) return found - given.begin();
  const std::vector<std::string> names(given.begin(), given.end());
  if (const std::optional<size_t> spelt = find_column(names, name)) return *spelt;
  fail("the rows have no column {}, only {}. Where it has no values, give it null cells",
       quote(name), list_names(names));
}

bool CRows::read(int64_t row, size_t column, ValueTexts& texts,
                 std::vector<std::string_view>& values) const {
  const char* cell = given_.cells[row * given_.column_count + positions_[column]];
  std::string_view text = texts.copy(trim(cell == nullptr ? "" : cell));
  const bool is_list = text.find(kEndOfItem) != std::string_view::npos;
  while (!text.empty()) values.push_back(next_part(text, kEndOfItem));
  return is_list;
}

}  // namespace scull::capi
