#include "scull/graph/ops/sequence.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/gradient.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

constexpr int64_t kWidth = 5;
constexpr int64_t kRows = 4;

Graph every_pooling(int64_t length) {
  Graph graph;
  const auto weight = [&](const char* name, const Shape& shape) {
    return ops::input(graph, name, {shape});
  };
  const Value three = weight("three", {3 * kWidth, 2});
  const Value four = weight("four", {4 * kWidth, 3});
  const Value bias = weight("bias", {kWidth});
  const Value square = weight("square", {kWidth, kWidth});
  const Value query = weight("query", {kWidth, 1});
  const Value x = ops::input(graph, "x", {{batch_dim(), length, kWidth}});
  const Value mask = ops::input(graph, "mask", {{batch_dim(), length}});
  graph.set_output("pooled", ops::concat({ops::sum_over_time(x, mask), ops::max_over_time(x, mask),
                                          ops::convolve_and_pool(x, mask, {three, four}, bias),
                                          ops::attention_pool(x, mask, square, bias, query)},
                                         1));
  return graph;
}

/// Row r has r tokens, which are the same at any length. The padding holds other numbers.
std::vector<double> pool_at_length(int64_t length) {
  const Graph graph = every_pooling(length);
  Arrays inputs = random_inputs(graph, {{"batch", kRows}}, 1);
  for (int64_t at = 0; at < kRows * length; ++at) {
    const bool is_token = at % length < at / length;
    inputs["mask"][at] = is_token ? 1 : 0;
    for (int64_t i = 0; is_token && i < kWidth; ++i) {
      inputs["x"][at * kWidth + i] = -0.125 * static_cast<double>(1 + (at % length + 2 * i) % 7);
    }
  }
  return run_on_cpu(graph, {{"batch", kRows}}, inputs).at("pooled");
}

TEST(CpuSequences, GiveZerosWhenEmptyAndIgnorePadding) {
  const std::vector<double> tight = pool_at_length(kRows - 1);
  const auto second_row = tight.begin() + 4 * kWidth;
  EXPECT_EQ(std::count(tight.begin(), second_row, 0.0), 4 * kWidth);
  EXPECT_EQ(std::count(second_row, tight.end(), 0.0), 0);
  expect_close({{"pooled", pool_at_length(37)}}, {{"pooled", tight}}, 1e-6);
}

TEST(CpuSequences, CosineOfAZeroVectorIsZeroWithAFiniteGradient) {
  Graph forward;
  const Value a = ops::input(forward, "a", {{batch_dim(), 2}});
  forward.set_output("cosine", ops::cosine(a, ops::input(forward, "b", {a.shape()})));
  const Arrays out = run_on_cpu(
      with_gradients(forward, "cosine", {"a", "b"}), {{"batch", kRows}},
      {{"a", {0, 0, 0, 0, 3, 4, 2, 0}}, {"b", {0, 0, 1, 2, 0, 0, -8, 0}}, {kLossScale, {1}}});
  EXPECT_EQ(out.at("cosine"), (std::vector<double>{0, 0, 0, -1}));
  for (const auto& [name, values] : out) {
    EXPECT_TRUE(std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) << name;
  }
}

}  // namespace
}  // namespace scull::test
