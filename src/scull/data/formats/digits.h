#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace scull::formats {

static_assert(std::endian::native == std::endian::little);

inline uint64_t load_word(const char* at) {
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  return word;
}

/// Reads up to eight decimal digits without a branch on their number. Returns how many there were.
/// Eight bytes must be readable.
inline int read_digits(const char* at, uint64_t& value) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t digits = load_word(at) ^ (kEachByte * '0');
  const uint64_t not_digits = (digits | (digits + kEachByte * 6)) & (kEachByte * 0xF0);
  const int count = std::countr_zero(not_digits) / 8;
  digits <<= (64 - 8 * count) & 63;
  digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
  value = (digits * 10000 + (digits >> 32)) & 0xFFFFFFFF;
  return count;
}

}  // namespace scull::formats
