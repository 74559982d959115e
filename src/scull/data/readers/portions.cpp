#include "scull/data/readers/portions.h"

#include "scull/base/error.h"

namespace scull {

Portions::Portions(FileSystem& file_system, const std::vector<DataFile>& files, Portion::Kind kind,
                   int64_t first_file)
    : file_system_(file_system),
      files_(files),
      kind_(kind),
      file_(first_file),
      earlier_bytes_(bytes_to_read(files, first_file)) {}

std::optional<Portion> Portions::next() {
  while (file_ < std::ssize(files_)) {
    Portion portion{.kind = kind_, .file = file_, .disk_bytes = {earlier_bytes_, earlier_bytes_}};
    if (kind_ == Portion::Kind::kLines && cut_lines(portion)) return portion;
    do {
      earlier_bytes_ += files_[file_++].info.size;
    } while (kind_ == Portion::Kind::kAllFiles && file_ < std::ssize(files_));
    portion.disk_bytes.end = earlier_bytes_;
    if (kind_ != Portion::Kind::kLines) return portion;
  }
  return std::nullopt;
}

bool Portions::cut_lines(Portion& portion) {
  // Changing either changes what a reader draws at random, and so would break resuming.
  constexpr int64_t kMostLines = 1024;
  constexpr size_t kEnoughBytes = 1 << 20;
  constexpr size_t kLongestRawLine = 64 << 20;
  constexpr size_t kBytesAtOnce = 64 << 10;
  const std::string& path = files_[file_].path;
  if (!stream_) {
    stream_ = std::make_unique<ByteStream>(file_system_, path);
    lines_done_ = 0;
  }
  portion.first_line = lines_done_ + 1;
  portion.disk_bytes.begin += stream_->file_position();
  size_t end = 0;
  for (size_t searched = 0;
       lines_done_ + 1 - portion.first_line < kMostLines && end < kEnoughBytes;) {
    if (const size_t newline = unread_.find('\n', searched); newline != std::string::npos) {
      searched = end = newline + 1;
      ++lines_done_;
      continue;
    }
    searched = unread_.size();
    if (searched - end > kLongestRawLine) {
      fail("{}:{}: the line is longer than the limit of {} bytes", path, lines_done_ + 1,
           kLongestRawLine);
    }
    unread_.resize(searched + kBytesAtOnce);
    unread_.resize(searched + stream_->read(std::span(unread_).subspan(searched)));
    if (unread_.size() > searched) continue;
    if (!stream_->damage().empty()) fail("{}:{}: {}", path, lines_done_ + 1, stream_->damage());
    end = unread_.size();
    break;
  }
  portion.lines = unread_.substr(0, end);
  unread_.erase(0, end);
  portion.disk_bytes.end += stream_->file_position();
  if (end == 0) stream_.reset();
  return end > 0;
}

}  // namespace scull
