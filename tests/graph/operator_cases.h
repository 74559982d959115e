#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/backend/plan.h"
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

/// The cases' sums have at most a few thousand terms of mixed sign, so rounding errors grow to some
/// tens of epsilons of the result's norm. float32 has 6e-8, and bfloat16 rounds each operand by
/// 2e-3.
inline constexpr double kFloatTolerance = 1e-5;
inline constexpr double kBfloat16Tolerance = 2e-2;

const std::vector<OperatorCase>& operator_cases();

/// The case's result as the output `result`, and a weighted sum of it as `loss`.
Graph forward_graph(const OperatorCase& one);
/// With the gradient of its `loss` by every real input and parameter.
Graph backward_graph(const Graph& forward);

Extents extents_of(int64_t rows, int64_t unique);

}  // namespace scull::test
