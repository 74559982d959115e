#include "scull/data/formats/parallel.h"

#include <algorithm>
#include <deque>
#include <map>

#include "scull/base/registry.h"
#include "scull/base/text.h"
#include "scull/data/formats/values.h"

namespace scull::formats::parallel {
namespace {

/// It starts each cell, so that a row of empty lines is not blank.
constexpr char kCellMark = '\x1f';

/// Such as `train` and `en`, for `train.en.gz`.
std::pair<std::string, std::string> stem_and_column(std::string path) {
  for (const std::string_view ending : {".gz", ".zst"}) {
    if (path.ends_with(ending)) path.resize(path.size() - ending.size());
  }
  const size_t dot = std::min(path.rfind('.'), path.size());
  return {path.substr(0, dot), path.substr(std::min(dot + 1, path.size()))};
}

class Lines {
 public:
  Lines(FileSystem& file_system, const std::string& file, const TextStream::Options& options)
      : path(file), stream_(file_system, file, options) {}

  /// Returns false at the end.
  bool append_next(std::string& record) {
    size_t end = 0;
    while ((end = unread_.find('\n', next_)) == std::string::npos && read_more()) {
    }
    if (next_ >= unread_.size()) return false;
    end = std::min(end, unread_.size());
    record += kCellMark;
    std::replace_copy(&unread_[next_], unread_.data() + end, std::back_inserter(record), kCellMark,
                      ' ');
    next_ = end + 1;
    return true;
  }

  std::string path;

 private:
  bool read_more() {
    constexpr size_t kBytes = 64 << 10;
    unread_.erase(0, std::exchange(next_, 0));
    const size_t size = unread_.size();
    if (size > kLongestLine) fail("{}: a line is over the limit of {} bytes", path, kLongestLine);
    unread_.resize(size + kBytes);
    unread_.resize(size + stream_.read({&unread_[size], kBytes}));
    if (unread_.size() == size && !stream_.damage().empty()) fail("{}: {}", path, stream_.damage());
    return unread_.size() > size;
  }

  TextStream stream_;
  std::string unread_;
  size_t next_ = 0;
};

class JoinedFiles final : public ReadableFile {
 public:
  JoinedFiles(FileSystem& file_system, const std::vector<std::string>& paths,
              const TextStream::Options& options) {
    for (const std::string& path : paths) sides_.emplace_back(file_system, path, options);
  }

  size_t read(std::span<char> buffer) override {
    while (records_.size() < buffer.size() && join_lines()) {
    }
    const size_t count = records_.copy(buffer.data(), buffer.size());
    records_.erase(0, count);
    return count;
  }

  void seek(int64_t /*offset*/) override { fail<Error>("parallel text is read from its start"); }

 private:
  bool join_lines() {
    const Lines* ended = nullptr;
    const Lines* longer = nullptr;
    for (Lines& side : sides_) (side.append_next(records_) ? longer : ended) = &side;
    if (longer == nullptr) return false;
    if (ended != nullptr) {
      fail("{} has {} lines, and {} has more. They must be as many", ended->path, lines_,
           longer->path);
    }
    records_ += '\n';
    ++lines_;
    return true;
  }

  std::deque<Lines> sides_;
  std::string records_;
  int64_t lines_ = 0;
};

class JoinedCells final : public CellReader {
 public:
  explicit JoinedCells(const ColumnRequest& request)
      : request_(request), lists_(request.columns.size()) {}

  bool read(std::string_view record, std::span<Cell> cells) override {
    lists_.start(cells);
    for (size_t cell = 0; cell < cells.size() && !record.empty(); ++cell) {
      if (!request_.columns[cell].is_required) continue;
      const size_t end = std::min(record.find(kCellMark, 1), record.size());
      for (std::string_view rest = trim(record.substr(1, end - 1)); !rest.empty();) {
        lists_.add(cell, next_token(rest));
      }
      record.remove_prefix(end);
    }
    lists_.finish(cells);
    return true;
  }

 private:
  const ColumnRequest& request_;
  ItemLists lists_;
};

std::vector<std::string> needed_columns(const ColumnRequest& request) {
  std::vector<std::string> names;
  for (const ColumnRequest::Wanted& column : request.columns) {
    if (column.is_required) names.push_back(column.name);
  }
  return names;
}

const Registration<ColumnFormat> kFormat{{
    kParallelFormat,
    [](const std::string&, std::string_view, const ColumnRequest& request, FileLayout& layout) {
      layout.columns = needed_columns(request);
    },
    [](const ColumnRequest& request) -> std::unique_ptr<CellReader> {
      return std::make_unique<JoinedCells>(request);
    },
}};

}  // namespace

TextStream::Options joining(FileSystem& file_system, const std::vector<DataFile>& files,
                            const ColumnRequest& request) {
  const std::vector<std::string> columns = needed_columns(request);
  std::map<std::string, std::map<std::string, std::string>> by_stem;
  for (const DataFile& file : files) {
    const auto [stem, column] = stem_and_column(file.path);
    if (std::ranges::count(columns, column) == 0) continue;
    const auto [earlier, is_new] = by_stem[stem].emplace(column, file.path);
    if (!is_new) fail("{} and {} both hold {}", earlier->second, file.path, quote(column));
  }
  const bool is_piped = files.size() == 1 && files[0].is_stream();
  if (is_piped && columns.size() == 1) by_stem[""][columns[0]] = files[0].path;
  if (by_stem.empty()) {
    fail("{}: parallel text has a file for each column, with a name like text.{}", files[0].path,
         columns[0]);
  }
  std::map<std::string, std::vector<std::string>> by_first;
  for (auto& [stem, paths] : by_stem) {
    for (const std::string& column : columns) {
      if (!paths.contains(column)) {
        fail("the data has no {}.{}. Name all sides, with a folder or a glob such as {}.*", stem,
             column, stem);
      }
      by_first[paths[columns[0]]].push_back(paths[column]);
    }
  }
  const TextStream::Options text{true, request.options.encoding.value_or("")};
  return {.open = [&file_system, by_first, text](const std::string& path) {
    const auto found = by_first.find(path);
    return std::make_unique<JoinedFiles>(
        file_system, found == by_first.end() ? std::vector<std::string>() : found->second, text);
  }};
}

}  // namespace scull::formats::parallel
