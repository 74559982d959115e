#pragma once

#include <cstddef>
#include <cstdint>

namespace scull {

/// How the elements of an array lie in memory and on disk.
enum class DType : uint8_t { kFloat32, kFloat64, kInt64, kUint64 };

constexpr bool is_real(DType type) { return type == DType::kFloat32 || type == DType::kFloat64; }

constexpr int64_t size_of(DType type) { return type == DType::kFloat32 ? 4 : 8; }

/// Calls `function` with a zero of the C++ type of `real`, which is a floating-point type.
template <typename Function>
decltype(auto) with_real_type(DType real, Function&& function) {
  return real == DType::kFloat64 ? function(0.0) : function(0.0F);
}

/// Copies `count` floating-point numbers, rounding or widening as the types demand.
inline void convert_reals(const void* from, DType from_type, void* to, DType to_type,
                          int64_t count) {
  with_real_type(from_type, [&]<typename From>(From) {
    with_real_type(to_type, [&]<typename To>(To) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<To*>(to)[i] = static_cast<To>(static_cast<const From*>(from)[i]);
      }
    });
  });
}

}  // namespace scull
