#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/base/thread_team.h"
#include "scull/data/arrow/table.h"
#include "scull/data/column_format.h"
#include "scull/data/spark_folders.h"

namespace scull {

/// Consecutive rows of one file, with where each wanted column is.
struct TableRows {
  struct Source {
    /// Without one, every row has `constant`: a partition's value, or nothing.
    const ArrowArray* array = nullptr;
    const ArrowType* type = nullptr;
    std::string constant;
  };

  size_t file = 0;
  int64_t rows_before = 0;
  /// In the arrays, on top of their own offsets.
  Range rows;
  /// One per wanted column.
  std::vector<Source> columns;
  /// The names of all the file's columns, wanted or not.
  FileLayout layout;
};

/// The columns of the first file that has any, with its partitions as text. Throws an `InputError`
/// if there is none.
std::vector<TableColumn> first_columns(FileSystem& file_system, const std::vector<DataFile>& files);

/// Reads the wanted columns of tables, one file after another. Each file may order and type them in
/// its own way.
class TableReader {
 public:
  /// The files and the request must outlive it. It begins after `first_row` rows of `first_file`.
  TableReader(FileSystem& file_system, const std::vector<DataFile>& files,
              const ColumnRequest& request, size_t first_file = 0, int64_t first_row = 0,
              int threads = 1);

  /// Never empty, and valid until the next call. Null at the end. Throws an `InputError` if a file
  /// cannot serve the request.
  const TableRows* next();

  /// About how many bytes of all the files lie before that row of the current one.
  int64_t bytes_before(int64_t row) const;

 private:
  void open_file();
  std::optional<size_t> locate(const ColumnRequest::Wanted& wanted) const;

  FileSystem& file_system_;
  const std::vector<DataFile>& files_;
  const ColumnRequest& request_;
  int64_t first_row_;
  int threads_;
  int64_t earlier_bytes_;

  std::unique_ptr<Table> table_;
  int64_t rows_read_ = 0;
  std::vector<size_t> places_;  // Of each wanted column that has a type, in the table's batches.
  TableRows rows_;
};

}  // namespace scull
