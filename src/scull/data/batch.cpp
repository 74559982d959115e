#include "scull/data/batch.h"

#include <algorithm>

namespace scull {
namespace {

template <typename T>
void copy_rows(const std::vector<T>& from, Range range, int64_t width, std::vector<T>& to,
               int64_t to_row) {
  std::copy_n(from.begin() + range.begin * width, range.size() * width,
              to.begin() + to_row * width);
}

template <typename T>
void gather_rows(const std::vector<T>& from, std::span<const int32_t> chosen, int64_t width,
                 std::vector<T>& to, int64_t to_row) {
  T* out = to.data() + to_row * width;
  if (width == 1) {
    for (const int32_t row : chosen) *out++ = from[row];
    return;
  }
  for (const int32_t row : chosen) out = std::copy_n(from.data() + row * width, width, out);
}

}  // namespace

Batch::Batch(const Schema& schema, int64_t kept_per_row) : kept_width(kept_per_row) {
  for (const Field& field : schema.fields) {
    columns.push_back({field.width, field.kind == Field::Kind::kIds});
  }
}

void Batch::grow(int64_t count) {
  capacity_ = std::max(count, capacity_ + capacity_ / 2);
  for (Column& column : columns) {
    if (column.holds_ids) {
      column.ids.resize(capacity_ * column.width);
    } else {
      column.numbers.resize(capacity_ * column.width);
    }
  }
  kept.resize(capacity_ * kept_width);
}

void Batch::copy_after_end(const Batch& other, std::span<const int32_t> chosen, Share share) {
  const Range ours = share.of(std::ssize(columns));
  for (int64_t field = ours.begin; field < ours.end; ++field) {
    Column& column = columns[field];
    if (column.holds_ids) {
      gather_rows(other.columns[field].ids, chosen, column.width, column.ids, rows);
    } else {
      gather_rows(other.columns[field].numbers, chosen, column.width, column.numbers, rows);
    }
  }
  if (share.index == 0 && kept_width > 0) gather_rows(other.kept, chosen, kept_width, kept, rows);
}

void Batch::copy_after_end(const Batch& other, Range range, Share share) {
  const Range part = share.of(range.size());
  const Range ours{range.begin + part.begin, range.begin + part.end};
  for (size_t field = 0; field < columns.size(); ++field) {
    Column& column = columns[field];
    if (column.holds_ids) {
      copy_rows(other.columns[field].ids, ours, column.width, column.ids, rows + part.begin);
    } else {
      copy_rows(other.columns[field].numbers, ours, column.width, column.numbers,
                rows + part.begin);
    }
  }
  copy_rows(other.kept, ours, kept_width, kept, rows + part.begin);
}

void Batch::append(const Batch& other, Range range) {
  make_room(rows + range.size());
  copy_after_end(other, range, {});
  rows += range.size();
}

void Batch::append(const Batch& other, Range range, ThreadTeam& team) {
  constexpr int64_t kValuesWorthAMeeting = 16 << 10;
  int64_t width = 0;
  for (const Column& column : columns) width += column.width;
  if (range.size() * width < kValuesWorthAMeeting) return append(other, range);
  make_room(rows + range.size());
  team.run([&](Share share) { copy_after_end(other, range, share); });
  rows += range.size();
}

}  // namespace scull
