#pragma once

#include <cstdint>

#include "scull/graph/graph.h"

namespace scull::ops {

/// `x` itself in scoring. `training_form` turns it into `drop`. Nodes that should drop
/// independently need different streams.
Value dropout(Value x, double rate, uint32_t stream);

/// Zeroes each element with probability `rate` and divides the others by `1 - rate`, after a ReLU
/// if asked. `keys` is an index of [batch, 1]. An element's fate depends on its row's key, the
/// stream and its position in the row, and on nothing else.
Value drop(Value x, Value keys, double rate, uint32_t stream, bool with_relu);

/// Which elements a `drop` node keeps. Every back end must decide alike.
struct DropRule {
  static constexpr uint32_t kStep = 0x9e3779b9;
  static constexpr uint32_t kFirstFactor = 0x85ebca6b;
  static constexpr uint32_t kSecondFactor = 0xc2b2ae35;

  explicit DropRule(const Attributes& attributes);

  /// MurmurHash3's finaliser.
  static constexpr uint32_t mix(uint32_t bits) {
    bits = (bits ^ (bits >> 16)) * kFirstFactor;
    bits = (bits ^ (bits >> 13)) * kSecondFactor;
    return bits ^ (bits >> 16);
  }

  uint32_t row_start(int32_t key) const { return mix(static_cast<uint32_t>(key) ^ stream); }
  bool keeps(int32_t key, int64_t position) const {
    const uint32_t bits = mix(row_start(key) + static_cast<uint32_t>(position) * kStep);
    return static_cast<int32_t>(bits >> 1) >= threshold;
  }

  uint32_t stream;
  int32_t threshold;
  double factor;
  bool with_relu;
};

}  // namespace scull::ops
