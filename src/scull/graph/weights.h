#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scull/graph/shape.h"

namespace scull {

struct Initializer {
  enum class Kind : uint8_t { kConstant, kUniform, kNormal, kTruncatedNormal };

  Kind kind = Kind::kConstant;
  double scale = 0;

  static Initializer constant(double value) { return {Kind::kConstant, value}; }
  static Initializer uniform(double bound) { return {Kind::kUniform, bound}; }
  static Initializer normal(double deviation) { return {Kind::kNormal, deviation}; }
  /// Redrawn beyond two deviations.
  static Initializer truncated_normal(double deviation) {
    return {Kind::kTruncatedNormal, deviation};
  }
};

/// Adds `l1 * sign(w) + l2 * w` to the gradient, after clipping. It does not show in the loss.
struct Penalty {
  double l1 = 0;
  double l2 = 0;

  bool any() const { return l1 != 0 || l2 != 0; }
  bool operator==(const Penalty&) const = default;
};

/// A trained array, as a model declares it.
struct Weight {
  enum class Kind : uint8_t {
    kDense,
    kBias,   // Dense, and never penalised.
    kTable,  // [rows, width]; a plan sees only the rows that a batch looks up.
  };

  std::string name;
  Kind kind = Kind::kDense;
  Shape shape;
  Initializer initializer;
  Penalty penalty;
  /// For a table: the id that reads as zeros and is never trained.
  std::optional<uint64_t> padding_id;
};

}  // namespace scull
