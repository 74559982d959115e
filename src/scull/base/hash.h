#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

/// Hashes that end up in saved models or decide initial weights. None may ever change.
namespace scull {

uint32_t xxh32(std::string_view bytes);
uint64_t xxh3(std::string_view bytes);

/// What `hash(s)` gives for a byte string in 64-bit Python 2.
int64_t python2_hash(std::string_view bytes);

std::string sha256_hex(std::string_view bytes);

/// XXH3-64 of a stream of bytes.
class Checksum {
 public:
  Checksum();
  void add(std::string_view bytes);
  /// Sixteen hexadecimal digits.
  std::string hex() const;

  static std::string of(std::string_view bytes);

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace scull
