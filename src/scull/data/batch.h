#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "scull/base/thread_team.h"
#include "scull/data/schema.h"

namespace scull {

/// One field's values, row by row, in whichever array suits its kind. The array may be longer than
/// the batch.
struct Column {
  int64_t width = 1;
  bool holds_ids = false;
  std::vector<uint64_t> ids;
  std::vector<float> numbers;
};

/// Copies a `part` of one row's values to the same places in another row, which may be wider.
inline void copy_values(const Column& from, int64_t from_row, Column& to, int64_t to_row,
                        Range part) {
  const int64_t source = from_row * from.width + part.begin;
  const int64_t target = to_row * to.width + part.begin;
  if (from.holds_ids) {
    std::copy_n(from.ids.begin() + source, part.size(), to.ids.begin() + target);
  } else {
    std::copy_n(from.numbers.begin() + source, part.size(), to.numbers.begin() + target);
  }
}

inline void copy_row(const Column& from, int64_t from_row, Column& to, int64_t to_row) {
  copy_values(from, from_row, to, to_row, {0, from.width});
}

/// Encoded rows. Emptying and refilling one reuses its memory.
struct Batch {
  int64_t rows = 0;
  /// One per field of the schema.
  std::vector<Column> columns;
  /// Cells that pass through as typed: `kept_width` per row.
  std::vector<std::string> kept;
  int64_t kept_width = 0;

  Batch() = default;
  explicit Batch(const Schema& schema, int64_t kept_per_row = 0);

  /// Makes sure that rows up to `count` can be written.
  void make_room(int64_t count) {
    if (count > capacity_) grow(count);
  }
  void append(const Batch& other, Range range);
  /// The same, with the team's help if there is much to copy.
  void append(const Batch& other, Range range, ThreadTeam& team);
  /// Copies a share of the columns of the `chosen` rows to the room after the last row.
  void copy_after_end(const Batch& other, std::span<const int32_t> chosen, Share share);

  /// One for each row, or for each row and task.
  std::span<const float> labels() const {
    const Column& column = columns[kLabelField];
    return {column.numbers.data(), static_cast<size_t>(rows * column.width)};
  }

 private:
  void grow(int64_t count);
  void copy_after_end(const Batch& other, Range range, Share share);

  int64_t capacity_ = 0;
};

}  // namespace scull
