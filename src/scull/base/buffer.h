#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace scull {

inline constexpr int64_t kCacheLine = 64;

constexpr int64_t ceil_div(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

/// Zeroed memory that starts on a cache line, on huge pages when it is large. A page costs nothing
/// until it is first touched.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);

  std::byte* data() const { return start_; }
  int64_t size() const { return size_; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(start_);
  }

 private:
  struct Free {
    void operator()(void* memory) const;
  };
  std::unique_ptr<void, Free> memory_;
  std::byte* start_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace scull
