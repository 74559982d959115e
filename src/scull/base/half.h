#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

/// IEEE float16, held as its bits.
namespace scull {

inline constexpr float kLargestHalf = 65504;
inline constexpr float kLeastHalf = 0x1p-24F;

inline float from_half(uint16_t half) {
  const uint32_t bits = half & 0x7fffU;
  float size = static_cast<float>(bits) * kLeastHalf;
  if (bits >= 0x400) size = std::bit_cast<float>((bits << 13) + ((127 - 15) << 23));
  if (bits >= 0x7c00) size = bits == 0x7c00 ? INFINITY : NAN;
  return half == bits ? size : -size;
}

/// The nearest, with ties to even. It is infinite beyond the type's range.
inline uint16_t to_half(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (size < 0x1p-14F) return sign | static_cast<uint32_t>(std::rint(size / kLeastHalf));
  if (!(size < 0x1p16F)) return sign | (std::isnan(size) ? 0x7e00 : 0x7c00);
  const auto bits = std::bit_cast<uint32_t>(size);
  const uint32_t rounded = bits + 0xfff + (bits >> 13 & 1);
  return sign | ((rounded >> 13) - ((127 - 15) << 10));
}

}  // namespace scull
