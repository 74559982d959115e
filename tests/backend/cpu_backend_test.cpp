#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <cstdlib>

#include "scull/backend/cpu/gemm.h"
#include "scull/backend/cpu/instruction_set.h"
#include "scull/backend/cpu/vector_ops.h"
#include "scull/base/random.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/image.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/fold_numbers.h"
#include "scull/graph/passes/gradient.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

/// A tangle of narrow values, wide ones, sums over the batch and weight-only nodes.
Graph random_graph(Random& random) {
  constexpr int64_t kWidth = 8;
  Graph graph;
  std::vector<Value> values{ops::input(graph, "x", {{batch_dim(), kWidth}})};
  Value weight = ops::input(graph, "w", {{kWidth, kWidth}});
  for (int step = 0; step < 12; ++step) {
    const Value a = values[random.below(values.size())];
    const Value b = values.back();
    const uint64_t choice = random.below(5);
    if (choice == 0) {
      values.push_back(a * ops::sigmoid(b));
    } else if (choice == 1) {
      weight = 0.5 * (weight + weight * weight);
      values.push_back(a + 0.3 * ops::matmul(b, weight));
    } else if (choice == 2) {
      values.push_back(b + 0.01 * (a * ops::sum(b * b, 0)));
    } else if (choice == 3) {
      const Value wide =
          ops::broadcast(ops::reshape(b, {batch_dim(), kWidth, 1}), {batch_dim(), kWidth, 512});
      values.push_back(a + (1.0 / 512) * ops::flatten_rows(ops::sum(wide * wide, 2)));
    } else {
      graph.set_output(fmt::format("side{}", step), a);
      values.push_back(ops::sigmoid(b));
    }
  }
  graph.set_output("loss", ops::sigmoid(0.1 * values.back()));
  return with_gradients(graph, "loss", {"x", "w"});
}

TEST(CpuPlan, SchedulesAndReusesMemoryRightOnRandomGraphs) {
  Random random(7);
  for (int round = 0; round < 25; ++round) {
    SCOPED_TRACE(round);
    const Graph graph = random_graph(random);
    const Extents extents{{"batch", 1 + static_cast<int64_t>(random.below(70))}};
    const Arrays inputs = random_inputs(graph, extents, round);
    // A misplaced buffer is wrong in the first digit, while rounding compounds over twelve layers.
    expect_close(run_on_cpu(graph, extents, inputs, 1 + round % 3),
                 run_exactly(graph, extents, inputs), 1e-3);
  }
}

TEST(CpuPlan, LayersWithMostlyZerosMatchTheReference) {
  Graph graph;
  // The zeros come from a mask, since rounding could tip a ReLU.
  const Value mask = ops::relu(ops::input(graph, "mask", {{batch_dim(), 210}}) + -0.7);
  const Value first = ops::matmul(ops::input(graph, "x", {{batch_dim(), 140}}),
                                  ops::input(graph, "v", {{140, 210}}));
  const Value second = ops::matmul(first * mask, ops::input(graph, "w", {{210, 150}}));
  graph.set_output("loss", ops::sigmoid(0.1 * (second + ops::input(graph, "b", {{150}}))));
  graph = with_gradients(graph, "loss", {"x", "v", "w"});
  const Extents extents{{"batch", 300}};
  const Arrays inputs = random_inputs(graph, extents, 1);
  const Arrays expected = run_exactly(graph, extents, inputs);
  for (const int threads : {1, 2, 5}) {
    expect_close(run_on_cpu(graph, extents, inputs, threads), expected, 1e-5);
  }
}

TEST(CpuPlan, RunsWeightOnlyNodesOnceWhenParametersAreConstant) {
  Graph graph;
  const Value weight = ops::parameter(graph, {.name = "w", .shape = {3}});
  graph.set_output("y", ops::input(graph, "x", {{batch_dim(), 3}}) * (weight * weight));
  const Extents extents{{"batch", 1}};
  ThreadTeam team(2);
  for (const bool is_constant : {false, true}) {
    const auto plan = make_cpu_backend(team)->compile(
        graph, {.capacity = extents, .constant_parameters = is_constant});
    run_plan(*plan, graph, DType::kFloat32, extents, {{"w", {2, 2, 2}}, {"x", {1, 1, 1}}});
    const Arrays second =
        run_plan(*plan, graph, DType::kFloat32, extents, {{"w", {3, 3, 3}}, {"x", {5, 5, 5}}});
    EXPECT_EQ(second.at("y")[0], is_constant ? 20 : 45);
  }
}

/// Products of every kind that constant weights are packed for.
Graph constant_products(int64_t depth, int64_t columns) {
  Graph graph;
  const Value x = ops::relu(ops::input(graph, "x", {{batch_dim(), depth}}));
  const Value weight = ops::parameter(graph, {.name = "w", .shape = {depth, columns}});
  const Value flipped = ops::parameter(graph, {.name = "f", .shape = {columns, depth}});
  const Value bias = ops::parameter(graph, {.name = "b", .shape = {columns}});
  graph.set_output("linear", ops::matmul(x, weight) + bias);
  graph.set_output("relu", ops::linear(x, weight, bias, /*with_relu=*/true));
  graph.set_output("folded", ops::matmul(x, flipped * flipped, {.b = true}));
  graph.set_output("ids", ops::matmul(ops::input(graph, "r", {{Dim(1, "unique"), depth}}), weight));
  return graph;
}

TEST(CpuPlan, PackedWeightsMatchTheReferenceAtEveryEdgeOfATile) {
  ThreadTeam team(2);
  for (const auto& [depth, columns] :
       {std::pair{1, 1}, {5, 16}, {33, 23}, {9, 40}, {70, 64}, {40, 133}, {2100, 19}}) {
    const Graph graph = constant_products(depth, columns);
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 26}) {
      SCOPED_TRACE(fmt::format("{} x {} x {}", rows, depth, columns));
      const Extents extents{{"batch", rows}, {"unique", rows}};
      const Arrays inputs = random_inputs(graph, extents, rows);
      const auto plan = make_cpu_backend(team)->compile(
          graph, {.capacity = extents, .constant_parameters = true});
      expect_close(run_plan(*plan, graph, DType::kFloat32, extents, inputs),
                   run_exactly(graph, extents, inputs), 1e-5);
    }
  }
}

TEST(CpuPlan, PackedWeightsGiveARowTheSameBitsAloneAndPassNanOn) {
  constexpr int64_t kDepth = 1100;
  constexpr int64_t kColumns = 70;
  const Graph graph = constant_products(kDepth, kColumns);
  const Extents many{{"batch", 12}, {"unique", 12}};
  const Extents one{{"batch", 1}, {"unique", 1}};
  ThreadTeam team(1);
  const auto plan =
      make_cpu_backend(team)->compile(graph, {.capacity = many, .constant_parameters = true});
  Arrays inputs = random_inputs(graph, many, 1);
  const Arrays together = run_plan(*plan, graph, DType::kFloat32, many, inputs);
  for (const auto& [name, alone] : run_plan(*plan, graph, DType::kFloat32, one, inputs)) {
    EXPECT_EQ(alone, std::vector(together.at(name).begin(), together.at(name).begin() + kColumns));
  }
  inputs["x"][3] = inputs["r"][3] = NAN;
  for (const auto& [name, alone] : run_plan(*plan, graph, DType::kFloat32, one, inputs)) {
    EXPECT_TRUE(std::isnan(alone.back())) << name;
  }
}

TEST(CpuPlan, AScoreKeepsItsBitsWhateverZerosTheOtherRowsHave) {
  constexpr int64_t kDepth = 1100;
  constexpr int64_t kColumns = 200;
  Graph graph;
  graph.set_output("y", ops::matmul(ops::input(graph, "x", {{batch_dim(), kDepth}}),
                                    ops::input(graph, "unpacked", {{kDepth, kColumns}})));
  const Extents extents{{"batch", 64}};
  ThreadTeam team(1);
  const auto plan =
      make_cpu_backend(team)->compile(graph, {.capacity = extents, .constant_parameters = true});
  Arrays inputs = random_inputs(graph, extents, 1);
  const auto first_row = [&] {
    auto scores = run_plan(*plan, graph, DType::kFloat32, extents, inputs).at("y");
    scores.resize(kColumns);
    return scores;
  };
  const auto among_dense = first_row();
  std::fill(inputs["x"].begin() + kDepth, inputs["x"].end(), 0);
  EXPECT_EQ(first_row(), among_dense);
}

TEST(CpuPlan, NumbersVectorsFoldIntoTheWeightThatReadsThem) {
  Graph graph;
  const Value others = ops::input(graph, "others", {{batch_dim(), 2, 4}});
  const Value scaled = ops::input(graph, "numbers", {{batch_dim(), 3, 1}}) *
                       ops::parameter(graph, {.name = "vectors", .shape = {3, 4}});
  const Value weight = ops::parameter(graph, {.name = "w", .shape = {28, 5}});
  const auto product_of = [&](const std::vector<Value>& parts) {
    return ops::matmul(ops::flatten_rows(ops::concat(parts, 1)), weight);
  };
  graph.set_output("last", product_of({others, others * others, scaled}));
  graph.set_output("first", product_of({scaled, others, others}));
  const Graph folded = fold_numbers(graph);
  const auto depth_of = [&](const std::string& output) {
    return folded.node(folded.node(folded.output(output)).inputs[1]).type.shape[0].size;
  };
  EXPECT_EQ(depth_of("last"), 19);
  EXPECT_EQ(depth_of("first"), 28);
  EXPECT_EQ(fold_numbers(graph, /*least_saving=*/0.5).size(), graph.size());
  const Extents extents{{"batch", 5}};
  const Arrays inputs = random_inputs(graph, extents, 1);
  expect_close(run_exactly(folded, extents, inputs), run_exactly(graph, extents, inputs), 1e-14);
}

TEST(CpuKernels, KeepToTheLimitOfInstructionsWhoeverAsksHighway) {
  const char* limit = std::getenv("SCULL_MAX_ISA");
  if (limit == nullptr) GTEST_SKIP() << "ctest repeats this with SCULL_MAX_ISA";
  hwy::SupportedTargets();
  EXPECT_NE(cpu::instruction_set(), "AVX-512");
  EXPECT_TRUE(std::string_view(limit) != "sse4" || cpu::instruction_set() == "SSE4");
}

TEST(CpuKernels, StayFiniteAtExtremesAndPassNanOn) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 1}});
  graph.set_output("sigmoid", ops::sigmoid(x));
  graph.set_output("relu", ops::relu(x));
  graph.set_output("softplus", ops::softplus(x));
  const Arrays out = run_on_cpu(graph, {{"batch", 4}}, {{"x", {-1e30, 1e30, -30, NAN}}}, 1);
  EXPECT_EQ(out.at("sigmoid")[0], 0);
  EXPECT_EQ(out.at("sigmoid")[1], 1);
  EXPECT_NEAR(out.at("sigmoid")[2] / std::exp(-30), 1, 1e-5);
  EXPECT_FLOAT_EQ(static_cast<float>(out.at("softplus")[1]), 1e30F);
  for (const auto& [name, values] : out) EXPECT_TRUE(std::isnan(values[3])) << name;
}

TEST(CpuKernels, PoolingPassesNanOnFromAnyPlace) {
  Graph graph;
  const Value images = ops::input(graph, "x", {{batch_dim(), 2, 2, 1}});
  graph.set_output("y", ops::max_pool(images, 2, {}));
  const Extents extents{{"batch", 1}};
  for (int place = 0; place < 4; ++place) {
    Arrays inputs{{"x", {1, 2, 4, 3}}};
    inputs["x"][place] = NAN;
    EXPECT_TRUE(std::isnan(run_on_cpu(graph, extents, inputs).at("y")[0])) << place;
    EXPECT_TRUE(std::isnan(run_exactly(graph, extents, inputs).at("y")[0])) << place;
  }
}

TEST(CpuKernels, Bfloat16RoundsToNearestEven) {
  const std::vector<float> values{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.01p-8F, -2};
  std::vector<uint16_t> rounded(values.size());
  cpu::vector_ops().to_bfloat16(values.data(), std::ssize(values), rounded.data());
  EXPECT_EQ(rounded, (std::vector<uint16_t>{0x3F80, 0x3F82, 0x3F81, 0xC000}));
}

TEST(CpuKernels, Bfloat16ProductsRoundOnEveryProcessor) {
  constexpr int64_t kSide = 32;
  const std::vector<float> operand(kSide * kSide, 1 + 0x1p-10F);
  std::vector<float> out(operand.size());
  cpu::multiply({kSide,
                 kSide,
                 kSide,
                 {operand.data(), kSide},
                 {operand.data(), kSide},
                 out.data(),
                 kSide,
                 false,
                 true});
  EXPECT_EQ(out, std::vector<float>(out.size(), kSide));
}

}  // namespace
}  // namespace scull::test
