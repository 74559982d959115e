#include "scull/graph/passes/training_form.h"

#include <gtest/gtest.h>

#include <numeric>

#include "scull/base/hash.h"
#include "scull/graph/ops/dropout.h"
#include "scull/graph/ops/sources.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

TEST(TrainingForm, DropsAtItsRateAndIndependently) {
  constexpr int64_t kSide = 400;
  constexpr int64_t kCount = kSide * kSide;
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), kSide}});
  graph.set_output("a", ops::dropout(x, 0.2, xxh32("mlp.0")));
  graph.set_output("b", ops::dropout(x, 0.2, xxh32("mlp.1")));
  std::vector<double> keys(kSide);
  std::iota(keys.begin(), keys.end(), 0);
  const Arrays out = run_exactly(training_form(graph), {{"batch", kSide}},
                                 {{"x", std::vector<double>(kCount, 1)}, {kDropoutKeys, keys}});
  const std::vector<double>& a = out.at("a");
  EXPECT_EQ(std::ranges::count(a, 0) + std::ranges::count(a, 1.25), kCount);

  const auto both_dropped = [&](const std::vector<double>& other, int64_t distance) {
    double count = 0;
    for (int64_t i = 0; i < kCount; ++i)
      count += a[i] + other[(i + distance) % kCount] == 0 ? 1 : 0;
    return count / kCount;
  };
  // Four deviations of a binomial share: 0.001 each at 0.2, and 0.0005 at 0.04.
  EXPECT_NEAR(both_dropped(a, 0), 0.2, 0.004);
  EXPECT_NEAR(both_dropped(a, 1), 0.04, 0.002);
  EXPECT_NEAR(both_dropped(a, kSide), 0.04, 0.002);
  EXPECT_NEAR(both_dropped(out.at("b"), 0), 0.04, 0.002);
}

}  // namespace
}  // namespace scull::test
