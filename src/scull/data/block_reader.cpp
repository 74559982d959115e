#include "scull/data/block_reader.h"

#include <algorithm>
#include <utility>

#include "scull/base/text.h"
#include "scull/data/delimited.h"

namespace scull {
namespace {

constexpr size_t kBeyondAnyLine = kLongestLine + kUtf8Bom.size() + 2;

/// The first whole lines: a quarter of a megabyte, or more if it takes that to get two.
std::string head_of(TextStream& stream) {
  size_t size = 256 << 10;
  if (std::ranges::count(trim(stream.peek(size).substr(0, size)), '\n') < 2) {
    size = 2 * kBeyondAnyLine;
  }
  const std::string_view text = stream.peek(size).substr(0, size);
  if (text.size() < size && stream.damage().empty()) return std::string(text) + '\n';
  return std::string(text.substr(0, text.rfind('\n') + 1));
}

}  // namespace

BlockReader::BlockReader(FileSystem& file_system, std::vector<DataFile> files, Options options)
    : file_system_(file_system),
      files_(std::move(files)),
      options_(std::move(options)),
      file_(options_.first_file),
      lines_to_skip_(options_.skipped_lines),
      earlier_bytes_(bytes_to_read(files_, file_)) {}

bool BlockReader::next(TextBlock& block) {
  block.skipped_lines = 0;
  while (file_ < files_.size()) {
    if (!stream_) {
      open_file();
      block.skipped_lines = 0;
    }
    block.file = file_;
    block.layout = layout_;
    block.disk_bytes.begin = earlier_bytes_ + stream_->file_position();
    read_records(block);
    block.disk_bytes.end = earlier_bytes_ + stream_->file_position();
    block.other_encoding = stream_->other_encoding();
    skip_lines(block);
    if (at_end_) {
      stream_.reset();
      earlier_bytes_ += files_[file_++].bytes_to_read();
      lines_to_skip_ = 0;
    }
    if (!block.text.empty() || in_overlong_line_ || !block.damage.empty()) return true;
  }
  return false;
}

void BlockReader::open_file() {
  const std::string& path = files_[file_].path;
  stream_ = std::make_unique<TextStream>(file_system_, path, options_.text);
  unfinished_record_.clear();
  at_end_ = in_overlong_line_ = false;

  std::string padded = head_of(*stream_);
  padded.append(kLinePadding, '\0');
  const std::string_view head(padded.data(), padded.size() - kLinePadding);
  auto layout = std::make_shared<FileLayout>();
  for (std::string_view rest = head; layout->first_line.empty() && !rest.empty();) {
    const std::string_view line = next_part(rest, '\n');
    if (!trim(line).empty()) layout->first_line = line;
  }
  if (options_.survey && !layout->first_line.empty()) options_.survey(path, head, *layout);
  const DataFile& file = files_[file_];
  if (file.is_cut()) {
    TextStream::Options part = options_.text;
    part.bytes = file.part.bytes;
    stream_ = std::make_unique<TextStream>(file_system_, path, std::move(part));
  }
  if (!file.is_cut() || file.part.bytes.begin == 0) {
    lines_to_skip_ = std::max(lines_to_skip_, layout->header_lines);
  }
  layout_ = std::move(layout);
}

void BlockReader::read_records(TextBlock& block) {
  size_t size = unfinished_record_.size();
  // A long record doubles the reading, so that it is not scanned over and over.
  const size_t wanted = std::max(options_.block_bytes, std::min<size_t>(size, 256 << 10));
  block.storage.resize(std::max(block.storage.size(), size + wanted + kLinePadding + 1));
  char* data = block.storage.data();
  std::ranges::copy(unfinished_record_, data);
  const size_t count = stream_->read({data + size, wanted});
  size += count;
  at_end_ = count == 0;
  block.damage = at_end_ ? stream_->damage() : "";
  // What damage cut off is half a line, and no row.
  if (at_end_ && size > 0 && block.damage.empty()) data[size++] = '\n';

  std::string_view text(data, size);
  if (in_overlong_line_) {
    const size_t newline = text.find('\n');
    in_overlong_line_ = newline == std::string_view::npos;
    text.remove_prefix(in_overlong_line_ ? text.size() : newline + 1);
  }
  block.text = text.substr(0, whole_records_size(text, layout_->delimiting));
  unfinished_record_ = text.substr(block.text.size());
  block.is_overlong_line = false;
  const bool is_overlong = unfinished_record_.size() > kBeyondAnyLine;
  if (!block.damage.empty() || (!at_end_ && !is_overlong)) return;

  if (unfinished_record_.find('\n') != std::string::npos) {
    block.damage =
        "a quote opens in this row and is never closed. If quotes are plain text in this file, set "
        "data.quotes: false";
    at_end_ = true;
  } else if (is_overlong) {
    block.is_overlong_line = in_overlong_line_ = true;
    unfinished_record_.clear();
  }
}

void BlockReader::skip_lines(TextBlock& block) {
  const int64_t before = lines_to_skip_;
  if (lines_to_skip_ > 0 && std::exchange(block.is_overlong_line, false)) --lines_to_skip_;
  for (; lines_to_skip_ > 0 && !block.text.empty(); --lines_to_skip_) {
    block.text.remove_prefix(block.text.find('\n') + 1);
  }
  block.skipped_lines += before - lines_to_skip_;
}

}  // namespace scull
