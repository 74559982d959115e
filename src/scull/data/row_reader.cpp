#include "scull/data/row_reader.h"

#include <algorithm>

#include "scull/base/interruption.h"
#include "scull/base/log.h"
#include "scull/data/arrow/table.h"
#include "scull/data/division.h"
#include "scull/data/example_source.h"
#include "scull/data/file_source.h"
#include "scull/data/memory_tables.h"
#include "scull/data/row_cache.h"

namespace scull {
namespace {

std::string_view unit_of(FileSystem& file_system, const LoaderOptions& options) {
  if (options.reader.format == kUserReaderFormat) return ": sample ";
  if (const ExampleFormat* format = example_format(options)) {
    return format->counts_samples ? ": sample " : ":";
  }
  return are_tables(file_system, options.files) ? ": row " : ":";
}

}  // namespace

RowReader::RowReader(FileSystem& file_system, ThreadTeam& team, const LoaderOptions& options)
    : file_system_(file_system),
      team_(team),
      options_(options),
      unit_(unit_of(file_system, options)),
      position_(options.start) {
  position_.rows_used = 0;
  const bool has_stream = std::ranges::any_of(options.files, [](const DataFile& file) {
    return file.is_stream() || is_memory_table(file.path);
  });
  if (!has_stream && options.reader.format != kParallelFormat) {
    for (const DataFile& file : options.files) total_bytes_ += file.bytes_to_read();
  }
  // Examples and images differ from pass to pass.
  const bool is_cached = !options.cache.folder.empty() && options.keep.empty() && !has_stream &&
                         example_format(options) == nullptr &&
                         options.reader.format != kImageFormat;
  source_ = is_cached ? make_cached_source(file_system, team, options)
                      : make_file_source(file_system, team, options, options.start);
  source_ = with_own_records(std::move(source_), options);
}

void RowReader::fill(Batch& batch, int64_t size) {
  while (batch.rows < size && (block_ != nullptr || enter_next_block())) take_rows(batch, size);
}

std::optional<double> RowReader::fraction_done() const {
  if (total_bytes_ == 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(bytes_done_) / static_cast<double>(total_bytes_));
}

bool RowReader::enter_next_block() {
  check_interruption();
  block_ = source_->next();
  if (block_ == nullptr) return false;
  const int64_t lines_done =
      block_->file == position_.file ? position_.line - block_->lines_before : 0;
  position_.file = block_->file;
  next_row_ = std::ranges::upper_bound(block_->row_lines, lines_done) - block_->row_lines.begin();
  next_bad_line_ =
      std::ranges::upper_bound(block_->bad_lines, lines_done, {}, &ParsedBlock::BadLine::line) -
      block_->bad_lines.begin();
  if (!options_.needs_label && block_->first_idle_line > 0) {
    log::warn_once(fmt::format(
        "{}: lines of empty cells, comments and repeated headers are no rows, and get no score",
        options_.files[block_->file].path));
  }
  return true;
}

std::string RowReader::place(int64_t line) {
  const DataFile& file = options_.files[block_->file];
  const auto [before, is_new] = lines_before_part_.try_emplace(block_->file);
  if (is_new) before->second = lines_before_part(file_system_, file);
  return fmt::format("{}{}{}", file.path, unit_, before->second + block_->lines_before + line);
}

void RowReader::take_rows(Batch& batch, int64_t size) {
  const ParsedBlock& block = *block_;
  const int64_t count = std::min(size - batch.rows, block.rows.rows - next_row_);
  batch.append(block.rows, {next_row_, next_row_ + count}, team_);
  next_row_ += count;
  position_.rows_read += count;

  // A full batch ends at its last row, so that positions do not depend on where blocks end.
  const bool is_full = batch.rows == size;
  const int64_t line = is_full ? block.row_lines[next_row_ - 1] : block.lines;
  reject_up_to(line);
  position_.line = block.lines_before + line;
  const Range bytes = block.disk_bytes;
  bytes_done_ = bytes.begin + bytes.size() * line / std::max<int64_t>(block.lines, 1);
  if (is_full) return;
  if (!block.damage.empty()) fail("{}: {}", place(line + 1), block.damage);
  block_ = nullptr;
}

void RowReader::reject_up_to(int64_t line) {
  constexpr int64_t kMostWarnings = 10;
  for (; next_bad_line_ < block_->bad_lines.size(); ++next_bad_line_) {
    const ParsedBlock::BadLine& bad = block_->bad_lines[next_bad_line_];
    if (bad.line > line) return;
    const std::string message =
        fmt::format("{}: {}", bad.place.empty() ? place(bad.line) : bad.place, bad.message);
    if (++position_.rows_rejected > options_.max_bad_rows) {
      if (!options_.needs_label) throw InputError(message);
      fail("{}. That is bad row number {}, and runner.max_bad_rows is {}", message,
           position_.rows_rejected, options_.max_bad_rows);
    }
    if (options_.on_skipped_row) {
      const int64_t before =
          std::ranges::upper_bound(block_->row_lines, bad.line) - block_->row_lines.begin();
      options_.on_skipped_row(position_.rows_read - (next_row_ - before) + position_.rows_rejected -
                              1);
    }
    if (position_.rows_rejected <= kMostWarnings) {
      log::warn_once(fmt::format(
          "{}. The row is skipped{}", message,
          position_.rows_rejected == kMostWarnings ? "; further ones are only counted" : ""));
    }
  }
}

}  // namespace scull
