#include "scull/remote/local_copies.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <chrono>

#include "scull/process/scratch_folder.h"

namespace scull::remote {
namespace {

int64_t budget(int64_t held) {
  if (const std::optional<double> given = number_from_environment("SCULL_REMOTE_CACHE_MB"))
    return static_cast<int64_t>(*given * 1e6);
  struct statvfs disk{};
  statvfs(temporary_folder().c_str(), &disk);
  return (held + static_cast<int64_t>(disk.f_bavail * disk.f_frsize)) / 2;
}

/// Hadoop gives times to the minute.
bool is_settled(const FileInfo& listed) {
  const auto age = std::chrono::system_clock::now().time_since_epoch() -
                   std::chrono::nanoseconds(listed.changed);
  return listed.changed != 0 && age > std::chrono::minutes(5);
}

bool is_same(const FileInfo& first, const FileInfo& second) {
  return first.size == second.size && first.changed == second.changed;
}

}  // namespace

const std::map<int64_t, LocalCopies::Extent>& LocalCopies::extents_of(
    const std::string& path, const FileInfo& listed) const {
  static const std::map<int64_t, Extent> kNone;
  const auto copy = copies_.find(path);
  return copy != copies_.end() && is_same(copy->second.listed, listed) ? copy->second.by_offset
                                                                       : kNone;
}

LocalCopies::Extent LocalCopies::find(const std::string& path, const FileInfo& listed,
                                      int64_t offset) const {
  const std::map<int64_t, Extent>& extents = extents_of(path, listed);
  const auto after = extents.upper_bound(offset);
  if (after == extents.begin()) return {};
  const auto& [first, extent] = *std::prev(after);
  const int64_t skipped = offset - first;
  if (skipped >= extent.size) return {};
  return {extent.file, extent.start + skipped, extent.size - skipped};
}

int64_t LocalCopies::run_at(const std::string& path, const FileInfo& listed, int64_t offset) const {
  constexpr int64_t kShortest = 1 << 20;
  constexpr int64_t kLongest = 32 << 20;
  const std::map<int64_t, Extent>& extents = extents_of(path, listed);
  const auto after = extents.upper_bound(offset);
  int64_t run = kShortest;
  if (after != extents.begin()) {
    const auto& [first, extent] = *std::prev(after);
    if (first + extent.size == offset) run = std::clamp(2 * extent.size, kShortest, kLongest);
  }
  return std::min(run, (after == extents.end() ? listed.size : after->first) - offset);
}

void LocalCopies::add(const std::vector<Piece>& pieces,
                      const std::function<void(ScratchFile&)>& fill) {
  int64_t size = 0;
  for (const Piece& piece : pieces) size += piece.size;
  make_room(size);
  const std::shared_ptr<ScratchFile> segment = segments_.back();
  int64_t start = segment->size();
  fill(*segment);
  for (const Piece& piece : pieces) {
    Copy& copy = copies_[piece.path];
    if (!is_same(copy.listed, piece.listed)) copy = {piece.listed, is_settled(piece.listed)};
    copy.by_offset[piece.offset] = {segment, start, piece.size};
    start += piece.size;
  }
}

void LocalCopies::make_room(int64_t size) {
  constexpr int64_t kSegments = 16;
  int64_t held = 0;
  for (const auto& segment : segments_) held += segment->size();
  const int64_t most = budget(held);
  for (; !segments_.empty() && held + size > most; segments_.pop_front()) {
    held -= segments_.front()->size();
    for (auto& [path, copy] : copies_) {
      std::erase_if(copy.by_offset,
                    [&](const auto& entry) { return entry.second.file == segments_.front(); });
    }
  }
  if (segments_.empty() || segments_.back()->size() > most / kSegments)
    segments_.push_back(std::make_shared<ScratchFile>());
}

void LocalCopies::forget_unsettled() {
  std::erase_if(copies_, [](const auto& entry) { return !entry.second.is_settled; });
  std::erase_if(segments_, [](const auto& segment) { return segment.use_count() == 1; });
}

void LocalCopies::forget(const std::string& path) {
  copies_.erase(path);
  copies_.erase(copies_.lower_bound(path + '/'), copies_.lower_bound(path + '0'));
}

}  // namespace scull::remote
