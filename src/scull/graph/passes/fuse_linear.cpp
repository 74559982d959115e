#include "scull/graph/passes/fuse_linear.h"

#include "scull/graph/ops/products.h"
#include "scull/graph/passes/rewrite.h"

namespace scull {
namespace {

bool is_plain_product(Value value) {
  return value.node().is("matmul") && !value.attributes().flag("transpose_a") &&
         !value.attributes().flag("transpose_b");
}

}  // namespace

// A product that has other users as well is computed twice. No model has one, and it is still
// right.
Graph fuse_linear(const Graph& graph) {
  return rewrite(graph, [](const Operands& in) {
    if (in.op.name == "add" && is_plain_product(in[0]) && in.shape(1) == Shape{in.shape(0)[1]}) {
      return ops::linear(in[0].input(0), in[0].input(1), in[1], /*with_relu=*/false);
    }
    if (in.op.name == "relu" && in[0].node().is("linear")) {
      return ops::linear(in[0].input(0), in[0].input(1), in[0].input(2), /*with_relu=*/true);
    }
    return Value();
  });
}

}  // namespace scull
