// The GPU's plans against the reference back end, on whatever SCULL_CUDA_MODULE names.

#include <gtest/gtest.h>

#include "graph/operator_cases.h"
#include "scull/base/random.h"
#include "scull/cuda/cards.h"
#include "scull/cuda/kernels/body.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/image.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/gradient.h"
#include "support/expect.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

// TF32 keeps three more bits than bfloat16.
constexpr double kTf32Tolerance = kBfloat16Tolerance / 8;

std::unique_ptr<Plan> compile(const Graph& graph, const PlanOptions& options) {
  static const auto* const kCards = new gpu::Cards({0});  // CUDA may be gone before statics are.
  return gpu::make_backend((*kCards)[0])->compile(graph, options);
}

void expect_as_reference(const Graph& graph, const Extents& extents, const Arrays& inputs,
                         double tolerance = kFloatTolerance) {
  expect_close(
      run_plan(*compile(graph, {.capacity = extents}), graph, DType::kFloat32, extents, inputs),
      run_exactly(graph, extents, inputs), tolerance);
}

class GpuOperators : public testing::TestWithParam<size_t> {
 protected:
  static Graph forward() { return forward_graph(operator_cases()[GetParam()]); }
};

TEST_P(GpuOperators, MatchTheReferenceWhenRunAndWhenReplayed) {
  for (const Graph& graph : {forward(), backward_graph(forward())}) {
    const auto plan = compile(graph, {.capacity = extents_of(43, 21)});
    for (const int64_t rows : {41, 2}) {
      SCOPED_TRACE(fmt::format("{} rows", rows));
      const Extents extents = extents_of(rows, 1 + rows / 3);
      const Arrays inputs = random_inputs(graph, extents, rows);
      const Arrays first = run_plan(*plan, graph, DType::kFloat32, extents, inputs);
      expect_close(first, run_exactly(graph, extents, inputs), kFloatTolerance);
      if (rows > 2) continue;
      // The recording is made with other values, and with more distinct ids.
      const Extents more = extents_of(rows, 21);
      run_plan(*plan, graph, DType::kFloat32, more, random_inputs(graph, more, 99));
      EXPECT_EQ(run_plan(*plan, graph, DType::kFloat32, extents, inputs), first);
    }
  }
}

TEST_P(GpuOperators, MatchItWithRoundedProducts) {
  const Graph graph = backward_graph(forward());
  const Extents extents = extents_of(5, 7);
  const Arrays inputs = random_inputs(graph, extents, 5);
  const Arrays expected = run_exactly(graph, extents, inputs);
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::kTf32, kTf32Tolerance), {Precision::kBfloat16, kBfloat16Tolerance}}) {
    const auto plan = compile(graph, {precision, extents});
    expect_close(run_plan(*plan, graph, DType::kFloat32, extents, inputs), expected, tolerance);
  }
}

INSTANTIATE_TEST_SUITE_P(Table, GpuOperators, testing::Range<size_t>(0, operator_cases().size()),
                         [](const auto& instance) {
                           return operator_cases()[instance.param].name;
                         });

TEST(GpuPlans, DivisorsAreExactUpToTheirLimit) {
  Random random(1);
  for (int round = 0; round < 20000; ++round) {
    const auto divisor = static_cast<uint32_t>(1 + (random.below(INT32_MAX) >> random.below(31)));
    const auto number = static_cast<uint32_t>(random.below(uint64_t{1} << 31));
    const uint32_t multiple = number - number % divisor;
    for (const uint32_t n : {number, multiple, std::max(multiple, 1U) - 1, uint32_t{INT32_MAX}}) {
      const auto [quotient, rest] = gpu::Divisor(divisor).split(n);
      ASSERT_EQ(std::pair(quotient, rest), std::pair(n / divisor, n % divisor)) << n;
    }
  }
}

TEST(GpuPlans, SumAndMaximiseAlongAxesOfEveryProportion) {
  for (const auto& [outer, length, inner] : {std::tuple{1, 40000, 1},
                                             {1, 5000, 9},
                                             {3, 700, 1},
                                             {9000, 33, 1},
                                             {2, 9, 5000},
                                             {1, 513, 2}}) {
    SCOPED_TRACE(fmt::format("{} x {} x {}", outer, length, inner));
    Graph graph;
    const Value x = ops::input(graph, "x", {{batch_dim(), length, inner}});
    graph.set_output("sum", ops::sum(x * x, 1));
    if (inner == 1) graph.set_output("softmax", ops::softmax(ops::flatten_rows(300.0 * x)));
    const Extents extents{{"batch", outer}};
    // The logits reach 300, and so are rounded by 2e-5.
    expect_as_reference(graph, extents, random_inputs(graph, extents, 1), 1e-4);
  }
}

TEST(GpuPlans, SumSegmentsOfEveryLength) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 3, 5}});
  const Value index = ops::input(graph, "index", {{batch_dim(), 3}, Element::kIndex});
  graph.set_output("sums", ops::scatter_add(x, index, {1, "unique"}));
  for (const int64_t unique : {1, 2, 31, 64, 5000}) {
    const Extents extents = extents_of(1000, unique);
    expect_as_reference(graph, extents, random_inputs(graph, extents, unique));
  }
}

TEST(GpuPlans, LeaveWhatLiesBeyondTheDistinctIdsOutOfSums) {
  Graph graph;
  const Value rows = ops::sigmoid(ops::input(graph, "rows", {{Dim(1, "unique"), 3}}));
  graph.set_output("sum", ops::sum(rows, 0));
  graph.set_output("product", ops::matmul(rows, rows, {.a = true}));
  const auto plan = compile(graph, {.capacity = {{"unique", 9}}});
  for (const int64_t unique : {4, 9, 1}) {
    const Extents extents{{"unique", unique}};
    const Arrays inputs = random_inputs(graph, extents, unique);
    expect_close(run_plan(*plan, graph, DType::kFloat32, extents, inputs),
                 run_exactly(graph, extents, inputs), kFloatTolerance);
  }
}

/// [batch, 4, 6], from a tree of operators that outgrows an expression's length and its stacks.
Value random_tree(Graph& graph, Random& random, int depth) {
  if (depth == 0) {
    return ops::input(graph, fmt::format("x{}", random.below(3)), {{batch_dim(), 4, 6}});
  }
  const Value x = random_tree(graph, random, depth - 1);
  const auto other = [&] { return random_tree(graph, random, depth - 1); };
  switch (random.below(8)) {
    case 0:
      return ops::reshape(ops::swap_axes(x, 1), x.shape());
    case 1:
      return ops::slice(ops::pad(x, 2, 2, 1, 0.5), 2, 1, 7);
    case 2:
      return ops::take(x, 1, {3, -1, 0, 0});
    case 3:
      return ops::concat({ops::slice(x, 1, 1, 2), ops::slice(other(), 1, 0, 3)}, 1);
    case 4:
      return ops::tanh(x) * ops::slice(other(), 2, 5, 6);
    case 5: {
      std::vector<Value> columns(24);
      for (Value& column : columns) {
        column = ops::take(ops::flatten_rows(x), 1, {static_cast<int64_t>(random.below(24))});
      }
      return ops::reshape(ops::concat(columns, 1), x.shape());
    }
    default:
      return x + 0.5 * other();
  }
}

TEST(GpuPlans, FuseAndReuseMemoryRightOnRandomGraphs) {
  Random random(3);
  for (int round = 0; round < 20; ++round) {
    SCOPED_TRACE(round);
    Graph graph;
    graph.set_output("loss", ops::sigmoid(random_tree(graph, random, 8)));
    const Extents extents{{"batch", 1 + round % 3}};
    for (const Graph& one : {graph, backward_graph(graph)}) {
      expect_as_reference(one, extents, random_inputs(one, extents, round));
    }
  }
}

TEST(GpuPlans, SendConstantParametersOnce) {
  Graph graph;
  const Value weight = ops::parameter(graph, {.name = "w", .shape = {1}});
  graph.set_output("y", ops::input(graph, "x", {{batch_dim(), 1}}) * weight);
  const Extents extents{{"batch", 1}};
  for (const bool is_constant : {false, true}) {
    const auto plan = compile(graph, {.capacity = extents, .constant_parameters = is_constant});
    run_plan(*plan, graph, DType::kFloat32, extents, {{"w", {2}}, {"x", {1}}});
    const Arrays second =
        run_plan(*plan, graph, DType::kFloat32, extents, {{"w", {3}}, {"x", {5}}});
    EXPECT_EQ(second.at("y")[0], is_constant ? 10 : 15);
  }
}

TEST(GpuPlans, StayFiniteAtExtremesAndPassNanOn) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 1}});
  graph.set_output("sigmoid", ops::sigmoid(x));
  graph.set_output("relu", ops::relu(x));
  graph.set_output("softplus", ops::softplus(x));
  graph.set_output("softmax", ops::softmax(x));
  const Extents extents{{"batch", 3}};
  const Arrays inputs{{"x", {-1e30, 1e30, NAN}}};
  const auto plan = compile(graph, {.capacity = extents});
  const Arrays expected = run_exactly(graph, extents, inputs);
  for (const auto& [name, values] : run_plan(*plan, graph, DType::kFloat32, extents, inputs)) {
    for (const int row : {0, 1}) EXPECT_FLOAT_EQ(values[row], expected.at(name)[row]) << name;
    EXPECT_TRUE(std::isnan(values[2])) << name;
  }
}

TEST(GpuPlans, PassNanOnFromAnyPlaceOfAPool) {
  Graph graph;
  const Value images = ops::input(graph, "x", {{batch_dim(), 2, 2, 1}});
  graph.set_output("y", ops::max_pool(images, 2, {}));
  const Extents extents{{"batch", 1}};
  for (int place = 0; place < 4; ++place) {
    Arrays inputs{{"x", {1, 2, 4, 3}}};
    inputs["x"][place] = NAN;
    const auto plan = compile(graph, {.capacity = extents});
    EXPECT_TRUE(std::isnan(run_plan(*plan, graph, DType::kFloat32, extents, inputs).at("y")[0]));
  }
}

TEST(GpuPlans, RefuseArraysThatKernelsCannotCount) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 1, 1}});
  graph.set_output("y", ops::sum(ops::broadcast(x, {batch_dim(), 1 << 16, 1 << 15}), 1, 3));
  const Extents extents{{"batch", 1}};
  const auto plan = compile(graph, {.capacity = extents});
  EXPECT_THAT([&] { run_plan(*plan, graph, DType::kFloat32, extents, {{"x", {1}}}); },
              refuses("Lower the batch size"));
}

}  // namespace
}  // namespace scull::test
