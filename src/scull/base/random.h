#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace scull {

/// Counter-based random numbers (SplitMix64). A stream is a pure function of the keys that led to
/// it, so `Random(seed).fork(table).fork(row)` is the same on any thread or machine.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(mix(seed + kStep)) {}

  /// An independent stream. This one does not advance.
  Random fork(uint64_t key) const { return Random(state_ ^ mix(key + kStep)); }

  uint64_t next() { return mix(state_ += kStep); }

  /// Uniform on [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  /// Uniform on [0, bound), for a bound far below 2^64.
  uint64_t below(uint64_t bound) { return next() % bound; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  /// A standard normal, restricted to [-2, 2].
  double truncated_normal();

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t state_;
};

}  // namespace scull
