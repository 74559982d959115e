#include "scull/data/arrow/table_reader.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/data/formats/csv_layout.h"

namespace scull {
namespace {

/// Those that the file does not hold as columns too.
std::vector<Partition> further_columns(const DataFile& file, const Table& table) {
  std::vector<Partition> partitions = partitions_of(file.path);
  std::erase_if(partitions, [&](const Partition& partition) {
    return std::ranges::count(table.columns(), partition.column, &TableColumn::name) > 0;
  });
  return partitions;
}

}  // namespace

std::vector<TableColumn> first_columns(FileSystem& file_system,
                                       const std::vector<DataFile>& files) {
  for (const DataFile& file : files) {
    const std::unique_ptr<Table> table = open_table(file_system, file);
    if (!table || table->rows() == 0 || table->columns().empty()) continue;
    std::vector<TableColumn> columns = table->columns();
    for (const Partition& partition : further_columns(file, *table)) {
      columns.emplace_back().name = partition.column;
      columns.back().type = ArrowType::of("u");
    }
    return columns;
  }
  fail("{}: there is no row", files[0].path);
}

TableReader::TableReader(FileSystem& file_system, const std::vector<DataFile>& files,
                         const ColumnRequest& request, size_t first_file, int64_t first_row,
                         int threads)
    : file_system_(file_system),
      files_(files),
      request_(request),
      first_row_(first_row),
      threads_(threads),
      earlier_bytes_(bytes_to_read(files, first_file)),
      rows_{.file = first_file} {}

const TableRows* TableReader::next() {
  while (rows_.file < files_.size()) {
    if (!table_) open_file();
    const RecordBatch* batch = table_ ? table_->next() : nullptr;
    if (batch == nullptr) {
      table_.reset();
      first_row_ = 0;
      earlier_bytes_ += files_[rows_.file++].info.size;
      continue;
    }
    const int64_t skipped = std::clamp<int64_t>(first_row_ - rows_read_, 0, batch->rows);
    rows_.rows_before = rows_read_ + skipped;
    rows_read_ += batch->rows;
    if (skipped == batch->rows) continue;
    rows_.rows = {batch->offset + skipped, batch->offset + batch->rows};
    for (size_t column = 0; column < places_.size(); ++column) {
      TableRows::Source& source = rows_.columns[column];
      if (source.type != nullptr) source.array = batch->columns[places_[column]];
    }
    return &rows_;
  }
  return nullptr;
}

int64_t TableReader::bytes_before(int64_t row) const {
  const auto share =
      static_cast<double>(row) / static_cast<double>(table_->rows().value_or(row + 1));
  return earlier_bytes_ +
         static_cast<int64_t>(share * static_cast<double>(files_[rows_.file].info.size));
}

std::optional<size_t> TableReader::locate(const ColumnRequest::Wanted& wanted) const {
  const std::string& path = files_[rows_.file].path;
  const std::vector<std::string>& names = rows_.layout.columns;
  // A number means a position only where the label is in its place among the columns.
  const bool is_by_name = !wanted.is_required && wanted.describes_outcome;
  const std::optional<size_t> position = is_by_name
                                             ? find_column(names, wanted.name)
                                             : formats::csv_position(rows_.layout, wanted.name);
  if (!position && wanted.is_required) {
    fail("{} has no column {}. It has {}", path, quote(wanted.name), list_names(names));
  }
  if (position && std::ranges::count(names, names[*position]) > 1) {
    fail("{}: several columns are named {}. Rename all but one", path, quote(names[*position]));
  }
  return position;
}

void TableReader::open_file() {
  const DataFile& file = files_[rows_.file];
  table_ = open_table(file_system_, file);
  // An empty part may have been written without the columns.
  if (table_ && table_->rows() == 0) table_.reset();
  if (!table_) return;
  const std::vector<TableColumn>& own = table_->columns();
  const std::vector<Partition> partitions = further_columns(file, *table_);
  rows_.layout.columns.clear();
  for (const TableColumn& column : own) rows_.layout.columns.push_back(column.name);
  for (const Partition& partition : partitions) rows_.layout.columns.push_back(partition.column);

  std::vector<size_t> selected;
  rows_.columns.clear();
  places_.clear();
  for (const ColumnRequest::Wanted& wanted : request_.columns) {
    TableRows::Source& source = rows_.columns.emplace_back();
    size_t& place = places_.emplace_back();
    const std::optional<size_t> position = locate(wanted);
    if (!position) continue;
    if (*position >= own.size()) {
      source.constant = partitions[*position - own.size()].value;
      continue;
    }
    source.type = &own[*position].type;
    if (!source.type->is_readable()) {
      fail(
          "{}: the column {} holds {}. Scull reads numbers, booleans, text, dates and timestamps, "
          "and lists of them. Convert the column, or leave it out",
          file.path, quote(own[*position].name), source.type->describe());
    }
    place = std::ranges::find(selected, *position) - selected.begin();
    if (place == selected.size()) selected.push_back(*position);
  }
  rows_read_ = table_->select(selected, first_row_, threads_);
}

}  // namespace scull
