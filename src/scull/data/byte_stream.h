#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "scull/base/file_system.h"

namespace scull {

/// The bytes of a plain, gzip or zstd file, told apart by their first bytes and not by name.
class ByteStream {
 public:
  ByteStream(FileSystem& file_system, const std::string& path);
  ~ByteStream();
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  /// Returns how many bytes it put into `buffer`: 0 only at the end, or at damage.
  size_t read(std::span<char> buffer);

  /// Why the data stopped early, once `read` has returned 0. Empty if it ended properly.
  const std::string& damage() const { return damage_; }

  /// How much of the file itself has been used.
  int64_t file_position() const { return fetched_ - std::ssize(unused_); }

  class Decoder;

 private:
  void fetch();

  std::unique_ptr<ReadableFile> file_;
  std::unique_ptr<Decoder> decoder_;  // Null for a plain file.
  std::string fetched_bytes_;
  std::span<char> unused_;
  int64_t fetched_ = 0;
  std::string damage_;
};

}  // namespace scull
