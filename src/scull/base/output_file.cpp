#include "scull/base/output_file.h"

#include <unistd.h>

#include "scull/base/error.h"
#include "scull/base/log.h"

namespace scull {

OutputFile::OutputFile(FileSystem& file_system, const std::string& path)
    : file_system_(file_system) {
  const std::optional<FileInfo> existing = file_system.info(path);
  if (existing && existing->kind == FileInfo::Kind::kFolder) {
    fail("cannot write {}: it is a folder. Give a file name", path);
  }
  if (existing && existing->kind == FileInfo::Kind::kStream) {
    file_ = file_system.create(path);
    return;
  }
  path_ = canonical_path(path);  // Through a link, its target is replaced.
  const std::string folder = parent_path(path_);
  file_system.make_folder(folder);
  draft_path_ = join_path(folder, fmt::format(".{}.{}.draft", base_name(path_), getpid()));
  file_ = file_system.create(draft_path_);
}

OutputFile::~OutputFile() {
  if (draft_path_.empty()) return;
  try {
    file_system_.remove(draft_path_);
  } catch (const std::exception& error) {
    log::write("WARNING", error.what());
  }
}

void OutputFile::write(std::string_view text) {
  constexpr size_t kChunkBytes = 1 << 18;
  pending_ += text;
  if (pending_.size() < kChunkBytes) return;
  file_->append(pending_);
  pending_.clear();
}

void OutputFile::commit() {
  file_->append(pending_);
  if (!draft_path_.empty()) file_->sync();
  file_->close();
  if (!draft_path_.empty()) file_system_.rename(draft_path_, path_);
  draft_path_.clear();
}

}  // namespace scull
