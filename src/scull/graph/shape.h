#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace scull {

/// The symbol for the number of rows in a batch.
inline constexpr std::string_view kBatch = "batch";

/// One dimension: `size`, or `size` times a count that is named by `symbol` and known at run time.
struct Dim {
  int64_t size = 1;
  std::string symbol;

  Dim() = default;
  Dim(int64_t fixed) : size(fixed) {}  // NOLINT(google-explicit-constructor): shapes read as {2, 3}
  Dim(int64_t factor, std::string_view name) : size(factor), symbol(name) {}

  bool is_fixed() const { return symbol.empty(); }
  bool operator==(const Dim&) const = default;
};

inline Dim batch_dim(int64_t factor = 1) { return {factor, kBatch}; }

/// Row-major. Only the first dimension may have a symbol.
using Shape = std::vector<Dim>;

/// The product of the dimensions from `begin` up to `end`.
Dim product(const Shape& shape, size_t begin, size_t end);
inline Dim product(const Shape& shape, size_t begin = 0) {
  return product(shape, begin, shape.size());
}

/// Empty for a shape without one.
std::string_view symbol_of(const Shape& shape);

/// For each dimension of `target`, how far apart its elements lie in an array of shape `source`
/// that is broadcast to it: 0 along the dimensions that are repeated.
std::vector<int64_t> broadcast_strides(const Shape& source, const Shape& target);

/// Such as `[9*batch, 40]`.
std::string to_string(const Shape& shape);

enum class Element : uint8_t {
  kReal,   // float or double, as the plan decides.
  kId,     // uint64_t, the key of a table row.
  kIndex,  // int32_t, a position among pulled rows; negative for none.
};

struct Type {
  Shape shape;
  Element element = Element::kReal;

  bool operator==(const Type&) const = default;
};

}  // namespace scull
