#include "support/memory_file_system.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull::test {

struct MemoryFileSystem::Node {
  bool is_folder = true;
  bool is_locked = false;
  std::string bytes;
  size_t synced_bytes = 0;
  std::map<std::string, std::shared_ptr<Node>> entries;
  std::map<std::string, std::shared_ptr<Node>> synced_entries;
};

class MemoryFileSystem::File final : public ReadableFile, public WritableFile, public FileLock {
 public:
  File(MemoryFileSystem& owner, std::shared_ptr<Node> node, bool locks = false)
      : owner_(owner), node_(std::move(node)), locks_(locks) {}
  ~File() override {
    if (locks_) node_->is_locked = false;
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  size_t read(std::span<char> buffer) override {
    const size_t count = node_->bytes.copy(buffer.data(), buffer.size(), position_);
    position_ += count;
    return count;
  }
  void seek(int64_t offset) override { position_ = std::min<size_t>(offset, node_->bytes.size()); }

  void append(std::string_view bytes) override {
    node_->bytes += bytes.substr(0, bytes.size() / 2);  // A write that fails may have begun.
    owner_.before_change();
    node_->bytes += bytes.substr(bytes.size() / 2);
  }
  void sync() override {
    owner_.before_change();
    node_->synced_bytes = node_->bytes.size();
  }
  void close() override { owner_.before_change(); }

 private:
  MemoryFileSystem& owner_;
  std::shared_ptr<Node> node_;
  bool locks_;
  size_t position_ = 0;
};

std::shared_ptr<MemoryFileSystem::Node> MemoryFileSystem::find(const std::string& path) const {
  if (!root_) root_ = std::make_shared<Node>();
  // Scull makes some paths absolute, and the working directory stands for the root.
  const std::string relative = canonical_path(path).substr(canonical_path("").size());
  std::shared_ptr<Node> node = root_;
  for (const std::string_view name : split(relative, '/')) {
    if (name.empty()) continue;
    const auto entry = node->entries.find(std::string(name));
    if (entry == node->entries.end()) return nullptr;
    node = entry->second;
  }
  return node;
}

MemoryFileSystem::Node& MemoryFileSystem::existing(const std::string& path) const {
  const std::shared_ptr<Node> node = find(path);
  if (!node) fail("cannot read {}: No such file or directory", path);
  return *node;
}

void MemoryFileSystem::before_change() {
  if (changes_until_failure_-- != 0 && !(has_failed_ && fails_for_good_)) return;
  has_failed_ = true;
  fail<TransientError>("the disk is full");
}

std::optional<FileInfo> MemoryFileSystem::info(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Node> node = find(path);
  if (!node) return std::nullopt;
  return FileInfo{node->is_folder ? FileInfo::Kind::kFolder : FileInfo::Kind::kFile,
                  std::ssize(node->bytes)};
}

std::vector<std::string> MemoryFileSystem::list(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& entry : existing(folder).entries) names.push_back(entry.first);
  return names;
}

std::vector<std::string> MemoryFileSystem::glob(const std::string& /*pattern*/) { return {}; }

std::unique_ptr<ReadableFile> MemoryFileSystem::open(const std::string& path) {
  const std::lock_guard lock(mutex_);
  existing(path);
  return std::make_unique<File>(*this, find(path));
}

std::unique_ptr<WritableFile> MemoryFileSystem::create(const std::string& path) {
  const std::lock_guard lock(mutex_);
  before_change();
  auto node = std::make_shared<Node>(Node{.is_folder = false});
  existing(parent_path(path)).entries[base_name(path)] = node;
  return std::make_unique<File>(*this, node);
}

void MemoryFileSystem::make_folder(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  if (find(folder)) return;
  make_folder(parent_path(folder));
  before_change();
  existing(parent_path(folder)).entries[base_name(folder)] = std::make_shared<Node>();
}

void MemoryFileSystem::rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  before_change();
  existing(from);
  if (const auto old = find(to); old && !old->entries.empty()) fail("{} is not empty", to);
  existing(parent_path(to)).entries[base_name(to)] = find(from);
  existing(parent_path(from)).entries.erase(base_name(from));
}

void MemoryFileSystem::remove(const std::string& path) {
  const std::lock_guard lock(mutex_);
  before_change();
  if (!existing(path).entries.empty()) fail("{} is not empty", path);
  existing(parent_path(path)).entries.erase(base_name(path));
}

void MemoryFileSystem::sync_folder(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  before_change();
  existing(folder).synced_entries = existing(folder).entries;
}

std::unique_ptr<FileLock> MemoryFileSystem::try_lock(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (!find(path)) create(path);
  if (std::exchange(existing(path).is_locked, true)) return nullptr;
  return std::make_unique<File>(*this, find(path), true);
}

void MemoryFileSystem::put(const std::string& path, std::string_view bytes) {
  make_folder(parent_path(path));
  write_all(path, bytes);
  for (std::string at = path; !at.empty(); at = parent_path(at)) sync_folder(parent_path(at));
}

void MemoryFileSystem::fail_change(int64_t count, bool for_good) {
  changes_until_failure_ = count;
  fails_for_good_ = for_good;
}

bool MemoryFileSystem::heal() {
  changes_until_failure_ = -1;
  return std::exchange(has_failed_, false);
}

void MemoryFileSystem::cut_power(bool drop_entries) {
  const std::function<void(Node&)> cut = [&](Node& node) {
    node.bytes.resize(node.synced_bytes);
    if (drop_entries) node.entries = node.synced_entries;
    for (const auto& entry : node.entries) cut(*entry.second);
  };
  cut(existing(""));
}

}  // namespace scull::test
