#include "scull/graph/ops/rivals.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/exponential.h"
#include "scull/graph/ops/in_batch.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"

// The first four operands of each operator are those of `log_sum_exp_of_rivals`.
namespace scull::ops {
namespace {

void check_operands(const Operands& in) {
  const Shape& queries = in.shape(0);
  const Shape& items = in.shape(2);
  in.require(queries.size() == 2 && symbol_of(queries) == kBatch && items.size() == 2 &&
                 items[0].is_fixed() && items[1] == queries[1],
             "the queries must be [n, width] with n of the batch, and the items [count, width]");
  in.require(in.shape(1) == Shape{queries[0], 1} && in.shape(3) == Shape{items[0], 1},
             "each query and each item needs one number");
}

/// Both are [n, count].
struct Pairs {
  Value products;
  /// 1 or 0.
  Value is_rival;
};

Pairs pairs_of(const Operands& in) {
  const Value apart = in[1] - reshape(in[3], {1, in[3].size(0)});
  const Value differs = keep_where_positive(ones_like(apart), apart * apart);
  const Value is_absent = broadcast(-1.0 * in[1], apart.shape());
  return {matmul(in[0], in[2], {.b = true}), differs - keep_where_positive(differs, is_absent)};
}

Value plain_rival_trace(const Operands& in) {
  const auto [products, is_rival] = pairs_of(in);
  const Value logits = products * is_rival - kLogOfNothing * (is_rival + -1.0);
  const Value shares = softmax(logits);
  // Every logit less its log_softmax is the result, but only a rival's has the digits.
  const Value result = sum(shares * (logits - log_softmax(logits)), 1);
  return concat({matmul(shares * is_rival, in[2]), result}, 1);
}

// The mean of the rivals under their softmax, which is the query's gradient, and then the result.
// One pass over the items finds both.
const Op& kRivalTrace = Ops::add({
    .name = "rival_trace",
    .signature = "rrrr",
    .type =
        [](const Operands& in) {
          check_operands(in);
          return Type{{in.shape(0)[0], in[0].size(1) + 1}};
        },
    .composition = plain_rival_trace,
});

// Also takes the result, and a vector for each query. Gives each item the sum of these vectors,
// weighted by its share in that query's softmax.
const Op& kMixOfQueries = Ops::add({
    .name = "mix_of_queries",
    .signature = "rrrrrr",
    .type =
        [](const Operands& in) {
          check_operands(in);
          in.require(in.shape(4) == in.shape(1) && in.shape(5) == in.shape(0),
                     "each query needs its result and a vector to mix");
          return Type{in.shape(2)};
        },
    .composition =
        [](const Operands& in) {
          const auto [products, is_rival] = pairs_of(in);
          const Value shares = exp(keep_where_positive(products - in[4], is_rival)) * is_rival;
          return matmul(shares, in[5], {.a = true});
        },
});

Value rivals_gradient(Value result, Value incoming, size_t input) {
  Graph& graph = result.graph();
  std::vector<Value> operands = result.inputs();
  const Value queries = operands[0];
  if (input == 0) return incoming * slice(graph.add(kRivalTrace, operands), 1, 0, queries.size(1));
  if (input != 2) return {};
  operands.insert(operands.end(), {result, incoming * queries});
  return graph.add(kMixOfQueries, operands);
}

const Op& kLogSumExpOfRivals = Ops::add({
    .name = "log_sum_exp_of_rivals",
    .signature = "rrrr",
    .type =
        [](const Operands& in) {
          check_operands(in);
          return Type{in.shape(1)};
        },
    .gradient = rivals_gradient,
    .composition =
        [](const Operands& in) {
          return slice(in.graph.add(kRivalTrace, in.inputs), 1, in[0].size(1), in[0].size(1) + 1);
        },
});

}  // namespace

Value log_sum_exp_of_rivals(Value queries, Value own, Value items, Value numbers) {
  return queries.graph().add(kLogSumExpOfRivals, {queries, own, items, numbers});
}

}  // namespace scull::ops
