#include "scull/data/block_reader.h"

#include <algorithm>
#include <utility>

#include "scull/base/text.h"

namespace scull {

BlockReader::BlockReader(FileSystem& file_system, std::vector<DataFile> files, size_t first_file,
                         int64_t skipped_lines)
    : file_system_(file_system),
      files_(std::move(files)),
      file_(first_file),
      lines_to_skip_(skipped_lines) {
  for (size_t file = 0; file < std::min(first_file, files_.size()); ++file) {
    earlier_bytes_ += files_[file].info.size;
  }
}

bool BlockReader::next(TextBlock& block) {
  while (file_ < files_.size()) {
    if (!stream_) {
      stream_ = std::make_unique<ByteStream>(file_system_, files_[file_].path);
      first_line_.reset();
      at_start_ = true;
      at_end_ = in_overlong_line_ = false;
    }
    block.file = file_;
    block.disk_bytes.begin = earlier_bytes_ + stream_->file_position();
    read_lines(block);
    block.disk_bytes.end = earlier_bytes_ + stream_->file_position();
    block.damage = at_end_ ? stream_->damage() : "";
    if (std::exchange(at_start_, false)) check_start(block);
    for (std::string_view rest = block.text; !first_line_ && !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      if (!trim(line).empty()) first_line_ = std::make_shared<const std::string>(line);
      rest.remove_prefix(line.size() + 1);
    }
    block.first_line = first_line_;
    skip_lines(block);
    if (at_end_) {
      stream_.reset();
      earlier_bytes_ += files_[file_++].info.size;
      lines_to_skip_ = 0;
    }
    if (!block.text.empty() || block.is_overlong_line || !block.damage.empty()) return true;
  }
  return false;
}

void BlockReader::read_lines(TextBlock& block) {
  constexpr size_t kReadBytes = 256 << 10;
  constexpr size_t kBeyondAnyLine = kLongestLine + kUtf8Bom.size() + 2;
  size_t size = unfinished_line_.size();
  block.storage.resize(std::max(block.storage.size(), size + kReadBytes + kLinePadding + 1));
  char* data = block.storage.data();
  std::ranges::copy(unfinished_line_, data);
  const size_t count = stream_->read({data + size, kReadBytes});
  size += count;
  at_end_ = count == 0;
  // What damage cut off is half a line, and no row.
  if (at_end_ && size > 0 && stream_->damage().empty()) data[size++] = '\n';

  std::string_view text(data, size);
  if (in_overlong_line_) {
    const size_t newline = text.find('\n');
    in_overlong_line_ = newline == std::string_view::npos;
    text.remove_prefix(in_overlong_line_ ? text.size() : newline + 1);
  }
  block.text = text.substr(0, text.rfind('\n') + 1);  // Empty if there is no newline.
  unfinished_line_ = at_end_ ? "" : text.substr(block.text.size());
  block.is_overlong_line = unfinished_line_.size() > kBeyondAnyLine;
  if (block.is_overlong_line) {
    unfinished_line_.clear();
    in_overlong_line_ = true;
  }
}

void BlockReader::check_start(TextBlock& block) {
  const std::string_view start = block.text.empty() ? unfinished_line_ : block.text;
  const bool is_wide = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  const bool has_bare_returns = trim(start).find('\n') == std::string_view::npos &&
                                trim(start).find('\r') != std::string_view::npos;
  if (is_wide || has_bare_returns) {
    block.damage = is_wide ? "this file is in UTF-16 or UTF-32. Save it as UTF-8"
                           : "its lines end with a carriage return alone. Save it with LF or CRLF";
    block.text = {};
    unfinished_line_.clear();
    at_end_ = true;
  } else if (block.text.starts_with(kUtf8Bom)) {
    block.text.remove_prefix(kUtf8Bom.size());
  } else if (start.starts_with(kUtf8Bom)) {
    unfinished_line_.erase(0, kUtf8Bom.size());
  }
}

void BlockReader::skip_lines(TextBlock& block) {
  if (lines_to_skip_ > 0 && std::exchange(block.is_overlong_line, false)) --lines_to_skip_;
  for (; lines_to_skip_ > 0 && !block.text.empty(); --lines_to_skip_) {
    block.text.remove_prefix(block.text.find('\n') + 1);
  }
}

}  // namespace scull
