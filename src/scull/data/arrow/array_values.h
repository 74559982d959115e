#pragma once

#include <cstring>
#include <string_view>

#include "scull/base/half.h"
#include "scull/data/arrow/arrow_type.h"

namespace scull {

/// An Arrow array, with what reading it needs at hand. Each accessor is for its own kinds of type.
struct ArrayValues {
  using Kind = ArrowType::Kind;

  ArrayValues() = default;
  ArrayValues(const ArrowArray& source, const ArrowType& its_type)
      : kind(its_type.kind),
        width(its_type.width),
        offset(source.offset),
        array(&source),
        type(&its_type) {
    if (kind == Kind::kNull) return;
    if (source.null_count != 0) validity = static_cast<const uint8_t*>(source.buffers[0]);
    if (source.n_buffers > 1) data = static_cast<const char*>(source.buffers[1]);
  }

  template <typename T>
  static T load(const char* values, int64_t index) {
    T value;
    std::memcpy(&value, values + index * int64_t{sizeof(T)}, sizeof(T));
    return value;
  }

  static bool bit_at(const void* bits, int64_t index) {
    return (static_cast<const uint8_t*>(bits)[index >> 3] >> (index & 7) & 1) != 0;
  }

  template <typename T>
  T at(int64_t index) const {
    return load<T>(data, offset + index);
  }

  bool is_number() const {
    return kind == Kind::kSigned || kind == Kind::kUnsigned || kind == Kind::kFloat;
  }
  bool is_null(int64_t index) const {
    return validity != nullptr && !bit_at(validity, offset + index);
  }

  int64_t signed_at(int64_t index) const {
    if (width == 8) return at<int64_t>(index);
    if (width == 4) return at<int32_t>(index);
    return width == 2 ? at<int16_t>(index) : at<int8_t>(index);
  }

  uint64_t unsigned_at(int64_t index) const {
    if (width == 8) return at<uint64_t>(index);
    if (width == 4) return at<uint32_t>(index);
    return width == 2 ? at<uint16_t>(index) : at<uint8_t>(index);
  }

  /// For a dictionary. It may lie outside.
  uint64_t code_at(int64_t index) const {
    return type->parts[1].kind == Kind::kSigned ? signed_at(index) : unsigned_at(index);
  }

  double real_at(int64_t index) const {
    if (kind == Kind::kSigned) return static_cast<double>(signed_at(index));
    if (kind == Kind::kUnsigned) return static_cast<double>(unsigned_at(index));
    if (width == 8) return at<double>(index);
    return width == 4 ? at<float>(index) : from_half(at<uint16_t>(index));
  }

  std::string_view text_at(int64_t index) const {
    if (kind == Kind::kText) {
      const char* bytes = static_cast<const char*>(array->buffers[2]);
      return {bytes + signed_at(index), bytes + signed_at(index + 1)};
    }
    if (kind == Kind::kFixedText)
      return {data + (offset + index) * width, static_cast<size_t>(width)};
    // A view is a size and then a short text itself, or else its start, its buffer and its offset.
    constexpr uint32_t kLongestInline = 12;
    const char* view = data + 16 * (offset + index);
    const auto size = load<uint32_t>(view, 0);
    if (size <= kLongestInline) return {view + 4, size};
    return {static_cast<const char*>(array->buffers[2 + load<int32_t>(view, 2)]) +
                load<int32_t>(view, 3),
            size};
  }

  Kind kind = Kind::kNull;
  int64_t width = 0;
  int64_t offset = 0;
  const uint8_t* validity = nullptr;
  const char* data = nullptr;
  const ArrowArray* array = nullptr;
  const ArrowType* type = nullptr;
};

}  // namespace scull
