#include "scull/data/loader.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"

namespace scull {
namespace {

// Enough to parse tens of millions of rows a second; more would only hold more memory.
constexpr int kMostParsers = 16;
constexpr int64_t kMostWarnings = 10;

std::string too_long() {
  return fmt::format("the line is longer than the limit of {} bytes", kLongestLine);
}

}  // namespace

Loader::Loader(FileSystem& file_system, ThreadTeam& team, LoaderOptions options)
    : options_(std::move(options)),
      team_(team),
      chunks_(std::min(team.size(), kMostParsers)),
      reader_(file_system, options_.files, options_.start.file, options_.start.line),
      lines_before_chunk_(options_.start.line),
      position_(options_.start) {
  const Format* format = Registry<Format>::find(options_.reader.format);
  if (format == nullptr) {
    fail("this version of Scull cannot read the data format {}", quote(options_.reader.format));
  }
  for (Chunk& chunk : chunks_) {
    chunk.parser = format->make_parser(options_.schema, options_.reader, options_.needs_label);
    chunk.rows = make_batch();
  }
  const auto is_stream = [](const DataFile& file) {
    return file.info.kind == FileInfo::Kind::kStream;
  };
  if (std::ranges::any_of(options_.files, is_stream)) return;
  for (const DataFile& file : options_.files) total_bytes_ += file.info.size;
  prefetcher_.emplace(reader_);
}

bool Loader::next(Batch& batch) {
  batch.rows = 0;
  while (batch.rows < options_.batch_size && (chunk_ < parsed_chunks_ || parse_more())) {
    take_rows(batch);
  }
  return batch.rows > 0;
}

std::optional<double> Loader::fraction_done() const {
  if (total_bytes_ == 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(bytes_done_) / static_cast<double>(total_bytes_));
}

bool Loader::parse_more() {
  chunk_ = 0;
  for (parsed_chunks_ = 0; parsed_chunks_ < chunks_.size(); ++parsed_chunks_) {
    TextBlock& block = chunks_[parsed_chunks_].block;
    if (!(prefetcher_ ? prefetcher_->next(block) : reader_.next(block))) break;
  }
  team_.run([this](Share share) {
    if (std::cmp_less(share.index, parsed_chunks_)) parse(chunks_[share.index]);
  });
  if (parsed_chunks_ > 0 && position_.file == 0 && position_.line == 0 &&
      chunks_[0].rows.rows > 0) {
    chunks_[0].parser->check_sample(options_.files[chunks_[0].block.file].path);
  }
  return parsed_chunks_ > 0;
}

void Loader::parse(Chunk& chunk) const {
  Batch& rows = chunk.rows;
  rows.rows = 0;
  chunk.row_lines.clear();
  chunk.bad_lines.clear();
  chunk.lines = 0;
  if (chunk.block.is_overlong_line) chunk.bad_lines.push_back({++chunk.lines, too_long()});
  if (chunk.block.first_line) chunk.parser->enter_file(*chunk.block.first_line);
  for (std::string_view rest = chunk.block.text; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    ++chunk.lines;
    // Files that were joined together carry their byte order marks along.
    if (line.starts_with(kUtf8Bom)) line.remove_prefix(kUtf8Bom.size());
    while (line.ends_with('\r')) line.remove_suffix(1);
    try {
      if (line.size() > kLongestLine) throw BadRow(too_long());
      if (trim(line).empty() && !chunk.parser->is_row_of_empty_cells(line)) continue;
      rows.make_room(rows.rows + 1);
      chunk.parser->parse(line, rows);
      for (int64_t column = 0; column < rows.kept_width; ++column) {
        rows.kept[rows.rows * rows.kept_width + column] =
            chunk.parser->cell(line, options_.keep[column]);
      }
      chunk.row_lines.push_back(static_cast<int32_t>(chunk.lines));
      ++rows.rows;
    } catch (const BadRow& bad) {
      chunk.bad_lines.push_back({chunk.lines, bad.what()});
      // The pass cannot get beyond this line, so the rest need not be looked at.
      if (std::ssize(chunk.bad_lines) > options_.max_bad_rows) return;
    }
  }
}

void Loader::take_rows(Batch& batch) {
  const Chunk& chunk = chunks_[chunk_];
  if (std::cmp_not_equal(chunk.block.file, position_.file)) {
    position_.file = static_cast<int64_t>(chunk.block.file);
    lines_before_chunk_ = 0;
  }
  const int64_t count = std::min(options_.batch_size - batch.rows, chunk.rows.rows - next_row_);
  batch.append(chunk.rows, {next_row_, next_row_ + count});
  next_row_ += count;

  // A full batch ends at its last row, so that positions do not depend on where blocks end.
  const bool is_full = batch.rows == options_.batch_size;
  const int64_t line = is_full ? chunk.row_lines[next_row_ - 1] : chunk.lines;
  reject_up_to(line);
  position_.line = lines_before_chunk_ + line;
  const Range bytes = chunk.block.disk_bytes;
  bytes_done_ = bytes.begin + bytes.size() * line / std::max<int64_t>(chunk.lines, 1);
  if (is_full) return;

  if (!chunk.block.damage.empty()) {
    fail("{}:{}: {}", options_.files[chunk.block.file].path, position_.line + 1,
         chunk.block.damage);
  }
  lines_before_chunk_ += chunk.lines;
  ++chunk_;
  next_row_ = 0;
  next_bad_line_ = 0;
}

void Loader::reject_up_to(int64_t line) {
  const Chunk& chunk = chunks_[chunk_];
  for (; next_bad_line_ < chunk.bad_lines.size(); ++next_bad_line_) {
    const BadLine& bad = chunk.bad_lines[next_bad_line_];
    if (bad.line > line) return;
    const std::string message = fmt::format("{}:{}: {}", options_.files[chunk.block.file].path,
                                            lines_before_chunk_ + bad.line, bad.message);
    if (++position_.rows_rejected > options_.max_bad_rows) {
      if (!options_.needs_label) throw InputError(message);
      fail("{}. That is bad row number {}, and runner.max_bad_rows is {}", message,
           position_.rows_rejected, options_.max_bad_rows);
    }
    if (position_.rows_rejected <= kMostWarnings) {
      log::warn("{}. The row is skipped{}", message,
                position_.rows_rejected == kMostWarnings ? "; further ones are only counted" : "");
    }
  }
}

}  // namespace scull
