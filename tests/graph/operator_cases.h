#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/graph/graph.h"

namespace scull::test {

/// One use of an operator. Each case is checked against finite differences, and on every back end,
/// instruction set, thread count and batch size, both forward and backward.
struct OperatorCase {
  std::string name;
  std::vector<Type> inputs;
  std::function<Value(const std::vector<Value>&)> build;
  /// False where the gradient is not the function's own on purpose.
  bool has_true_gradient = true;
};

const std::vector<OperatorCase>& operator_cases();

/// The case's result as the output `result`, and a weighted sum of it as `loss`.
Graph forward_graph(const OperatorCase& one);

}  // namespace scull::test
