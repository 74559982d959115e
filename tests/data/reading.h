#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "scull/data/loader.h"
#include "support/memory_file_system.h"

namespace scull::test {

/// Each row as text: label, ids and numbers.
inline std::vector<std::string> rows_of(const Batch& batch) {
  std::vector<std::string> rows;
  for (int64_t row = 0; row < batch.rows; ++row) {
    const Column& ids = batch.columns[1];
    const Column& numbers = batch.columns[2];
    rows.push_back(fmt::format(
        "{} | {} | {}", batch.labels()[row],
        fmt::join(std::span(ids.ids).subspan(row * ids.width, ids.width), " "),
        fmt::join(std::span(numbers.numbers).subspan(row * numbers.width, numbers.width), " ")));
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
