#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "scull/base/file_system.h"

namespace scull::test {

/// Files in memory, with failures and power cuts on demand. Paths are relative to one root.
class MemoryFileSystem final : public FileSystem {
 public:
  std::optional<FileInfo> info(const std::string& path) override;
  std::vector<std::string> list(const std::string& folder) override;
  std::vector<std::string> glob(const std::string& pattern) override;
  std::unique_ptr<ReadableFile> open(const std::string& path) override;
  std::unique_ptr<WritableFile> create(const std::string& path) override;
  void make_folder(const std::string& folder) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& path) override;
  void sync_folder(const std::string& folder) override;
  std::unique_ptr<FileLock> try_lock(const std::string& path) override;

  /// Writes a file and its folders, durably.
  void put(const std::string& path, std::string_view bytes);

  /// Makes change number `count` from now, counted from 0, throw. With `for_good` all later ones
  /// throw too, as if the process had died.
  void fail_change(int64_t count, bool for_good);
  /// Returns whether a change has failed, and lets all succeed again.
  bool heal();

  /// Drops what was written to files since their last sync. With `drop_entries`, folders also go
  /// back to the entries of their last sync.
  void cut_power(bool drop_entries);

 private:
  struct Node;
  class File;

  std::shared_ptr<Node> find(const std::string& path) const;
  Node& existing(const std::string& path) const;
  void before_change();

  std::recursive_mutex mutex_;
  mutable std::shared_ptr<Node> root_;
  int64_t changes_until_failure_ = -1;
  bool fails_for_good_ = false;
  bool has_failed_ = false;
};

}  // namespace scull::test
