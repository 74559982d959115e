#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace scull {

class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  /// Fills all of `buffer` unless the file ends first. Returns the number of bytes read.
  virtual size_t read(std::span<char> buffer) = 0;
  virtual void seek(int64_t offset) = 0;
};

/// Nothing is known to be written until `close` has returned, nor to last until `sync` has.
class WritableFile {
 public:
  virtual ~WritableFile() = default;
  virtual void append(std::string_view bytes) = 0;
  virtual void sync() = 0;
  virtual void close() = 0;
};

/// Held until it is destroyed or its process ends.
class FileLock {
 public:
  virtual ~FileLock() = default;
};

struct FileInfo {
  enum class Kind : uint8_t { kFile, kFolder, kStream };  // A stream is a pipe or a device.
  Kind kind = Kind::kFile;
  int64_t size = 0;
  /// When it last changed, in nanoseconds, by a clock that programs cannot set back; or 0.
  int64_t changed = 0;
};

/// The one way to data and saved models, so that tests can make any operation fail. Failures throw
/// an error that names the path: `InputError` where the path is wrong, `TransientError` where the
/// disk is full or failing. Safe to share between threads.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Nothing if the path does not exist. Follows links.
  virtual std::optional<FileInfo> info(const std::string& path) = 0;
  /// The names in a folder, sorted.
  virtual std::vector<std::string> list(const std::string& folder) = 0;
  /// The paths that match a shell pattern, sorted.
  virtual std::vector<std::string> glob(const std::string& pattern) = 0;
  virtual std::unique_ptr<ReadableFile> open(const std::string& path) = 0;

  /// Truncates a file that exists.
  virtual std::unique_ptr<WritableFile> create(const std::string& path) = 0;
  /// Makes the parents too. A folder that exists is fine.
  virtual void make_folder(const std::string& folder) = 0;
  /// Atomic. It replaces a file or an empty folder.
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// Removes a file or an empty folder.
  virtual void remove(const std::string& path) = 0;
  /// Makes the folder's entries survive a power cut.
  virtual void sync_folder(const std::string& folder) = 0;
  /// Null if someone else holds the lock.
  virtual std::unique_ptr<FileLock> try_lock(const std::string& path) = 0;

  /// Whether the path exists, and is neither a folder nor a stream.
  bool is_file(const std::string& path);
  bool is_folder(const std::string& path);
  std::string read_all(const std::string& path);
  /// Creates, writes, syncs and closes.
  void write_all(const std::string& path, std::string_view bytes);
};

/// The path that `open` takes for standard input and `create` for standard output.
inline constexpr std::string_view kStandardStream = "-";

FileSystem& local_file_system();

/// `name` itself when it is absolute or `folder` is empty.
std::string join_path(std::string_view folder, std::string_view name);
/// Empty for a bare name.
std::string parent_path(std::string_view path);
std::string base_name(std::string_view path);
/// Absolute, with links resolved as far as the path exists, so that two spellings compare equal.
std::string canonical_path(std::string_view path);

}  // namespace scull
