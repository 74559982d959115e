#include "scull/graph/ops/cubic.h"

#include <algorithm>

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/pairs.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"

namespace scull::ops {
namespace {

Monomials monomials_of(const Operands& in) {
  constexpr int64_t kMostVariables = 1 << 16;
  in.require(in.shape(0).size() == 2 && in[0].size(1) <= kMostVariables,
             "the variables must be a matrix of at most 65536 columns");
  return {in[0].size(1)};
}

void require_coefficients(const Operands& in) {
  in.require(in.shape(1) == Shape{monomials_of(in).size()}, "each monomial needs one coefficient");
}

/// The matrix of [count, pairs] that turns the pair products into the gradient.
Value slopes_by_pair(Value coefficients, Monomials monomials) {
  const auto pairs = ordered_pairs(monomials.count);
  std::vector<int64_t> positions;
  for (int64_t k = 0; k < monomials.count; ++k) {
    for (const auto& [i, j] : pairs) {
      const int64_t higher_power = (i == k ? 1 : 0) + (j == k ? 1 : 0);
      positions.push_back(higher_power * monomials.size() + monomials.position({i, j, k}));
    }
  }
  const Value by_power = concat({coefficients, 2.0 * coefficients, 3.0 * coefficients}, 0);
  return reshape(take(by_power, 0, positions), {monomials.count, std::ssize(pairs)});
}

// Takes the variables and the coefficients, and gives each row's gradient in its variables.
const Op& kCubicSlopes = Ops::add({
    .name = "cubic_slopes",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          require_coefficients(in);
          return Type{in.shape(0)};
        },
    .composition =
        [](const Operands& in) {
          return matmul(pair_products(in[0]), slopes_by_pair(in[1], monomials_of(in)), {.b = true});
        },
});

// Takes the variables and a weight for each row, and gives each monomial's weighted sum.
const Op& kCubicMoments = Ops::add({
    .name = "cubic_moments",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          const Monomials monomials = monomials_of(in);
          in.require(in.shape(1) == Shape{in.shape(0)[0], 1}, "each row needs one weight");
          return Type{{monomials.size()}};
        },
    .composition =
        [](const Operands& in) {
          const int64_t count = in[0].size(1);
          const Value sums = matmul(in[0] * in[1], pair_products(in[0]), {.a = true});
          std::vector<int64_t> positions;
          for (const auto& [i, j, k] : Monomials{count}.factors()) {
            positions.push_back(k * sums.size(1) + i * count - i * (i + 1) / 2 + j);
          }
          return take(reshape(sums, {product(sums.shape())}), 0, positions);
        },
});

const Op& kCubic = Ops::add({
    .name = "cubic",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          require_coefficients(in);
          return Type{{in.shape(0)[0], 1}};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          const Value x = result.input(0);
          return input == 0 ? x.graph().add(kCubicSlopes, {x, result.input(1)}) * incoming
                            : x.graph().add(kCubicMoments, {x, incoming});
        },
    // Euler's theorem. In training the value thus comes from the slopes, which are needed anyway.
    .composition =
        [](const Operands& in) {
          return (1.0 / 3) * sum(in[0] * in.graph.add(kCubicSlopes, {in[0], in[1]}), 1);
        },
});

}  // namespace

int64_t Monomials::position(std::array<int64_t, 3> factors) const {
  std::ranges::sort(factors);
  const auto [i, j, k] = factors;
  return start(j) + i * (count - j) + k - j;
}

std::vector<std::array<int64_t, 3>> Monomials::factors() const {
  std::vector<std::array<int64_t, 3>> all;
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t i = 0; i <= j; ++i) {
      for (int64_t k = j; k < count; ++k) all.push_back({i, j, k});
    }
  }
  return all;
}

Value cubic(Value x, Value coefficients) { return x.graph().add(kCubic, {x, coefficients}); }

}  // namespace scull::ops
