#include "scull/graph/graph.h"

#include "scull/graph/ops/cin.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/fold_cin.h"
#include "scull/graph/passes/fuse_linear.h"
#include "scull/graph/passes/gradient.h"
#include "scull/graph/passes/lower_lookups.h"
#include "scull/graph/passes/rewrite.h"
#include "support/expect.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(Graph, RefusesWrongShapesAndShowsThem) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 3}});
  const Value w = ops::input(graph, "w", {{4, 2}});
  const Value ids = ops::input(graph, "ids", {{batch_dim(), 3}, Element::kId});
  EXPECT_THAT([&] { ops::matmul(x, w); }, refuses("matmul: ", "[batch, 3] and [4, 2]"));
  EXPECT_THAT([&] { return x + w; }, refuses("add: "));
  EXPECT_THAT([&] { return x + ids; }, refuses("kind of inputs"));
  EXPECT_THAT([&] { ops::slice(x, 0, 0, 1); }, refuses("fixed size"));
  EXPECT_THAT([&] { ops::slice(x, 1, 2, 4); }, refuses("within the axis"));
  EXPECT_THAT([&] { ops::pad(x, 1, INT64_MAX, INT64_MAX); }, refuses("too large"));
  EXPECT_THAT([&] { ops::take(x, 1, {3}); }, refuses("within the axis"));
  EXPECT_THAT([&] { ops::reshape(x, {3, batch_dim()}); }, refuses("only the first dimension"));
  EXPECT_THAT([&] { ops::concat({x, w}, 1); }, refuses("concat: "));
  EXPECT_THAT([&] { ops::lookup("nowhere", ids); }, refuses("no weight named 'nowhere'"));
}

TEST(Graph, SharesIdenticalNodesAndDropsDeadOnes) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 3}});
  EXPECT_EQ((2.0 * x).id(), (2.0 * x).id());
  EXPECT_NE((2.0 * x).id(), (3.0 * x).id());
  graph.set_output("kept", ops::relu(x));
  graph.set_output("dropped", ops::sigmoid(x));
  EXPECT_EQ(to_string(select_outputs(graph, {"kept"})),
            "%0 = input(x) [batch, 3]\n%1 = relu(%0) [batch, 3]\nkept = %1\n");
}

TEST(Passes, BiasAndReluJoinTheProduct) {
  Graph graph;
  const Value product =
      ops::matmul(ops::input(graph, "x", {{batch_dim(), 3}}), ops::input(graph, "w", {{3, 2}}));
  graph.set_output("y", ops::relu(product + ops::input(graph, "b", {{2}})));
  const Graph fused = fuse_linear(graph);
  EXPECT_EQ(fused.size(), 4);
  EXPECT_TRUE(fused.node(fused.output("y")).is("linear"));
}

TEST(Passes, TablesReadWithTheSameIdsShareAGroup) {
  Graph graph;
  const Value a = ops::input(graph, "a", {{batch_dim(), 2}, Element::kId});
  const Value b = ops::input(graph, "b", {{batch_dim(), 2}, Element::kId});
  for (const char* name : {"first", "second", "both"}) {
    graph.declare({.name = name, .kind = Weight::Kind::kTable, .shape = {10, 4}});
  }
  const Value on_a = ops::lookup("first", a) + ops::lookup("second", a) + ops::lookup("both", a);
  graph.set_output("y", on_a + ops::lookup("both", b));
  const std::vector<TableGroup> groups = group_tables(graph);
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].tables.size(), 2);
  EXPECT_THAT(groups[1].id_inputs, ElementsAre("a", "b"));
  EXPECT_THAT(to_string(lower_lookups(graph, groups)), Not(HasSubstr("lookup")));
}

Graph cin_graph(int64_t fields, const std::vector<int64_t>& sizes, bool with_relu) {
  Graph graph;
  std::vector<Value> weights;
  int64_t maps = fields;
  int64_t all_maps = 0;
  for (const int64_t size : sizes) {
    weights.push_back(
        ops::input(graph, "w" + std::to_string(weights.size()), {{fields * maps, size}}));
    maps = size;
    all_maps += size;
  }
  const Value logit = ops::cin(ops::input(graph, "x", {{batch_dim(), fields, 3}}),
                               ops::input(graph, "readout", {{all_maps, 1}}), weights, with_relu);
  graph.set_output("loss", logit * ops::input(graph, "direction", {logit.shape()}));
  return graph;
}

TEST(Passes, FoldedCinKeepsValuesAndGradients) {
  const Extents extents{{"batch", 4}};
  for (const int64_t fields : {1, 2, 7}) {
    std::vector<int64_t> sizes;
    for (const int64_t size : {5, 3, 4, 2, 3}) {
      sizes.push_back(size);
      SCOPED_TRACE(fmt::format("{} fields, {} layers", fields, sizes.size()));
      const Graph forward = cin_graph(fields, sizes, false);
      EXPECT_THAT(to_string(fold_cin(forward)),
                  HasSubstr(sizes.size() == 2 ? "cubic" : "pair_products"));
      const Graph plain = with_gradients(forward, "loss", real_sources(forward));
      const Graph folded = with_gradients(fold_cin(forward), "loss", real_sources(forward));
      const Arrays inputs = random_inputs(plain, extents, 3);
      expect_close(run_exactly(folded, extents, inputs), run_exactly(plain, extents, inputs),
                   1e-12);
    }
  }
}

TEST(Passes, CinWithActivationsIsNotFolded) {
  EXPECT_THAT(to_string(fold_cin(cin_graph(4, {3, 2}, true))), Not(HasSubstr("cubic")));
}

}  // namespace
}  // namespace scull::test
