#include "scull/graph/ops/pairs.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"

namespace scull::ops {
namespace {

struct Sides {
  std::vector<int64_t> left;
  std::vector<int64_t> right;

  explicit Sides(int64_t count) {
    for (const auto& [i, j] : ordered_pairs(count)) {
      left.push_back(i);
      right.push_back(j);
    }
  }
};

Shape pairs_shape(const Operands& in) {
  const Shape& x = in.shape(0);
  in.require(x.size() == 2, "the input must be a matrix");
  return {x[0], x[1].size * (x[1].size + 1) / 2};
}

// Takes `x` and the gradient with respect to its pair products.
const Op& kPairProductsGradient = Ops::add({
    .name = "pair_products_gradient",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          in.require(in.shape(1) == pairs_shape(in), "each pair needs one gradient");
          return Type{in.shape(0)};
        },
    .composition =
        [](const Operands& in) {
          const int64_t count = in[0].size(1);
          const Sides sides(count);
          return put(in[1] * take(in[0], 1, sides.right), 1, sides.left, count) +
                 put(in[1] * take(in[0], 1, sides.left), 1, sides.right, count);
        },
});

const Op& kPairProducts = Ops::add({
    .name = "pair_products",
    .signature = "r",
    .type = [](const Operands& in) { return Type{pairs_shape(in)}; },
    .gradient =
        [](Value result, Value incoming, size_t) {
          return result.graph().add(kPairProductsGradient, {result.input(0), incoming});
        },
    .composition =
        [](const Operands& in) {
          const Sides sides(in[0].size(1));
          return take(in[0], 1, sides.left) * take(in[0], 1, sides.right);
        },
});

}  // namespace

std::vector<std::pair<int64_t, int64_t>> ordered_pairs(int64_t count) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = i; j < count; ++j) pairs.emplace_back(i, j);
  }
  return pairs;
}

Value pair_products(Value x) { return x.graph().add(kPairProducts, {x}); }

}  // namespace scull::ops
