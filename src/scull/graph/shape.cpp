#include "scull/graph/shape.h"

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull {

Dim product(const Shape& shape, size_t begin, size_t end) {
  Dim total;
  for (size_t axis = begin; axis < end; ++axis) {
    if (__builtin_mul_overflow(total.size, shape[axis].size, &total.size)) {
      fail("an array of shape {} is too large", to_string(shape));
    }
    if (!shape[axis].is_fixed()) total.symbol = shape[axis].symbol;
  }
  return total;
}

std::string_view symbol_of(const Shape& shape) {
  return shape.empty() ? std::string_view() : shape[0].symbol;
}

std::vector<int64_t> broadcast_strides(const Shape& source, const Shape& target) {
  std::vector<int64_t> strides(target.size(), 0);
  const size_t missing = target.size() - source.size();
  for (size_t axis = 0; axis < source.size(); ++axis) {
    if (source[axis] != Dim(1)) strides[missing + axis] = product(source, axis + 1).size;
  }
  return strides;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> dims;
  for (const Dim& dim : shape) {
    if (dim.is_fixed()) {
      dims.push_back(std::to_string(dim.size));
    } else {
      dims.push_back(dim.size == 1 ? dim.symbol : fmt::format("{}*{}", dim.size, dim.symbol));
    }
  }
  return "[" + join(dims) + "]";
}

}  // namespace scull
