#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "graph/operator_cases.h"
#include "scull/backend/cpu/gemm.h"
#include "scull/base/random.h"
#include "scull/graph/op.h"
#include "scull/graph/passes/gradient.h"
#include "scull/graph/passes/rewrite.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

class Operators : public testing::TestWithParam<size_t> {
 protected:
  static const OperatorCase& one() { return operator_cases()[GetParam()]; }
};

TEST_P(Operators, GradientsMatchFiniteDifferences) {
  const Graph graph = backward_graph(forward_graph(one()));
  const Extents extents = extents_of(3, 4);
  Arrays inputs = random_inputs(graph, extents, 1);
  inputs[kLossScale] = {1};
  const Arrays outputs = run_exactly(graph, extents, inputs);
  if (!one().has_true_gradient) {
    const std::vector<double>& x = inputs["x0"];
    EXPECT_NEAR(outputs.at("gradient:x0")[0], 3 * x[0] * inputs["direction"][0], 1e-15);
    return;
  }
  const Graph forward = forward_graph(one());
  const auto total = [&] {
    const std::vector<double> losses = run_exactly(forward, extents, inputs).at("loss");
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  };
  constexpr double kStep = 1e-6;
  Random random(2);
  for (const std::string& name : real_sources(forward)) {
    const auto gradient = outputs.find(gradient_name(name));
    for (int sample = 0; sample < 12; ++sample) {
      const size_t i = random.below(inputs[name].size());
      const double saved = inputs[name][i];
      inputs[name][i] = saved + kStep;
      const double above = total();
      inputs[name][i] = saved - kStep;
      const double slope = (above - total()) / (2 * kStep);
      inputs[name][i] = saved;
      EXPECT_NEAR(gradient == outputs.end() ? 0 : gradient->second[i], slope,
                  1e-6 * (1 + std::abs(slope)))
          << name << '[' << i << ']';
    }
  }
}

TEST_P(Operators, CpuMatchesReference) {
  // Forward alone too, since differentiating expands some fused operators.
  for (const Graph& graph : {forward_graph(one()), backward_graph(forward_graph(one()))}) {
    // 300 rows are several tiles on one thread, and 2 rows leave threads without any.
    for (const int64_t rows : {300, 2, 41}) {
      const Extents extents = extents_of(rows, 1 + rows / 3);
      const Arrays inputs = random_inputs(graph, extents, rows);
      const Arrays expected = run_exactly(graph, extents, inputs);
      for (const int threads : {1, 2, 5}) {
        SCOPED_TRACE(fmt::format("{} rows on {} threads", rows, threads));
        ThreadTeam team(threads);
        const Extents capacity = extents_of(rows == 2 ? 41 : rows, 101);
        const auto plan = make_cpu_backend(team)->compile(graph, {.capacity = capacity});
        run_plan(*plan, graph, DType::kFloat32, extents, random_inputs(graph, extents, 99));
        const Arrays actual = run_plan(*plan, graph, DType::kFloat32, extents, inputs);
        expect_close(actual, expected, kFloatTolerance);
        EXPECT_EQ(run_plan(*plan, graph, DType::kFloat32, extents, inputs), actual);
      }
    }
  }
}

TEST_P(Operators, OtherPrecisionsMatchReference) {
  const Graph graph = backward_graph(forward_graph(one()));
  const Extents extents = extents_of(40, 7);
  const Arrays inputs = random_inputs(graph, extents, 5);
  const Arrays expected = run_exactly(graph, extents, inputs);
  const auto plain = make_reference_backend()->compile(graph, {Precision::kFloat32, extents});
  expect_close(run_plan(*plain, graph, DType::kFloat32, extents, inputs), expected,
               kFloatTolerance);
  ThreadTeam team(2);
  const auto rounded = make_cpu_backend(team)->compile(graph, {Precision::kBfloat16, extents});
  expect_close(run_plan(*rounded, graph, DType::kFloat32, extents, inputs), expected,
               kBfloat16Tolerance);
}

INSTANTIATE_TEST_SUITE_P(Table, Operators, testing::Range<size_t>(0, operator_cases().size()),
                         [](const auto& instance) {
                           return operator_cases()[instance.param].name;
                         });

TEST(OperatorTable, CoversEveryOperator) {
  std::set<std::string> covered{"parameter",
                                "lookup"};  // These need weights: see the models' tests.
  for (const OperatorCase& one : operator_cases()) {
    const Graph parts = expand_fused(forward_graph(one), [](const Op& op) {
      return op.name == "sum_to_end" || op.name == "masked_softmax";
    });
    for (const Graph& graph : {forward_graph(one), backward_graph(forward_graph(one)), parts}) {
      for (NodeId id = 0; id < graph.size(); ++id) covered.emplace(graph.node(id).op->name);
    }
  }
  for (const std::string& name : Ops::names()) EXPECT_TRUE(covered.contains(name)) << name;
}

}  // namespace
}  // namespace scull::test
