#include "scull/base/hash.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <xxhash.h>

#include <array>
#include <new>

namespace scull {

uint32_t xxh32(std::string_view bytes) { return XXH32(bytes.data(), bytes.size(), 0); }

int64_t python2_hash(std::string_view bytes) {
  if (bytes.empty()) return 0;
  uint64_t hash = uint64_t{static_cast<unsigned char>(bytes[0])} << 7;
  for (const char c : bytes) hash = (1000003 * hash) ^ static_cast<unsigned char>(c);
  const auto result = static_cast<int64_t>(hash ^ bytes.size());
  return result == -1 ? -2 : result;
}

std::string sha256_hex(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Checksum::Checksum()
    : state_(XXH3_createState(), [](XXH3_state_s* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Checksum::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Checksum::hex() const {
  return fmt::format("{:016x}", XXH3_64bits_digest(state_.get()));
}

std::string Checksum::of(std::string_view bytes) { return fmt::format("{:016x}", xxh3(bytes)); }

}  // namespace scull
