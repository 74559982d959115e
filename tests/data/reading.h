#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "scull/data/loader.h"
#include "support/memory_file_system.h"

namespace scull::test {

/// Each row as text, field by field.
inline std::vector<std::string> rows_of(const Batch& batch) {
  std::vector<std::string> rows(batch.rows);
  for (int64_t row = 0; row < batch.rows; ++row) {
    for (const Column& column : batch.columns) {
      const auto values = [&](const auto& all) {
        return fmt::to_string(
            fmt::join(std::span(all).subspan(row * column.width, column.width), " "));
      };
      if (!rows[row].empty()) rows[row] += " | ";
      rows[row] += column.holds_ids ? values(column.ids) : values(column.numbers);
    }
  }
  return rows;
}

/// The folder `data`, with two id slots below 10^12 and two numbers unless the options say
/// otherwise.
struct Reading {
  MemoryFileSystem files;
  LoaderOptions options{.schema = criteo_slot_schema(2, 1'000'000'000'000, 2), .batch_size = 7};
  int threads = 2;
  DataPosition end;

  std::vector<std::string> all() {
    ThreadTeam team(threads);
    options.files = find_data_files(files, "data");
    Loader loader(files, team, options);
    std::vector<std::string> rows;
    for (Batch batch = loader.make_batch(); loader.next(batch);) {
      for (std::string& row : rows_of(batch)) rows.push_back(std::move(row));
    }
    end = loader.position();
    return rows;
  }

  std::vector<std::string> of(std::string_view text) {
    files.put("data/a", text);
    return all();
  }
};

}  // namespace scull::test
