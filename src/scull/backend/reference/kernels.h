#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scull/graph/graph.h"

namespace scull::reference {

template <typename T>
struct Array {
  Shape shape;  // Without symbols.
  std::vector<T> reals;
  std::vector<int32_t> indices;
};

/// Fills `result`, which arrives with its shape and all zeros. `node` must be a primitive.
template <typename T>
void evaluate(const Node& node, std::span<const Array<T>* const> inputs, Array<T>& result);

}  // namespace scull::reference
