#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

/// Enough of protobuf's wire format to write a small message, since the core links no protobuf.
namespace scull::protobuf {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

/// Appends fields to `message`.
class Writer {
 public:
  Writer& number(uint32_t field, int64_t value) {
    add_varint(field << 3 | kVarint);
    add_varint(static_cast<uint64_t>(value));
    return *this;
  }

  template <std::floating_point T>
  Writer& real(uint32_t field, T value) {
    static_assert(std::endian::native == std::endian::little);
    add_varint(field << 3 | (sizeof value == 8 ? kFixed64 : kFixed32));
    message.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value);
    return *this;
  }

  /// Also for a string, or a message within this one.
  Writer& bytes(uint32_t field, std::string_view value) {
    add_varint(field << 3 | kDelimited);
    add_varint(value.size());
    message.append(value);
    return *this;
  }

  /// Begins another message in the same memory.
  Writer& clear() {
    message.clear();
    return *this;
  }

  std::string message;

 private:
  void add_varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) message += static_cast<char>(value | 0x80);
    message += static_cast<char>(value);
  }
};

}  // namespace scull::protobuf
