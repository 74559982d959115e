#include "scull/graph/passes/fold_cin.h"

#include <algorithm>
#include <map>

#include "scull/graph/ops/cin.h"
#include "scull/graph/ops/cubic.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/pairs.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/passes/rewrite.h"

namespace scull {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): this file is all formulas

/// In the terms of docs/architecture.md: x holds the F fields at one embedding coordinate, x' is x
/// with a 1 appended, and P holds the products of the pairs of x'. Layers count from 0.
class Fold {
 public:
  explicit Fold(const Operands& cin)
      : fields_(cin[0].size(1)),
        weights_(cin.inputs.subspan(2)),
        x_(by_coordinate(cin[0])),
        extended_(pad(x_, 1, 0, 1, 1.0)) {
    int64_t begin = 0;
    for (const Value& weight : weights_) {
      readouts_.push_back(slice(cin[1], 0, begin, begin + weight.size(1)));
      begin += weight.size(1);
    }
  }

  Value logit() const {
    if (weights_.size() == 1) return quadratic();
    return weights_.size() == 2 ? two_layers() : general();
  }

 private:
  /// Row `i * F + j` of `terms` multiplies `x'[i] * x'[j]`. Returns a row per pair, with the rows
  /// of mirrored terms added.
  Value by_pair(Value terms) const {
    const auto pairs = ordered_pairs(fields_ + 1);
    std::map<std::pair<int64_t, int64_t>, int64_t> pair_index;
    for (const auto& pair : pairs) pair_index.emplace(pair, pair_index.size());
    std::vector<int64_t> positions;
    for (int64_t row = 0; row < terms.size(0); ++row) {
      // The row after all (F + 1) * F mixed terms is the constant one.
      const int64_t i = std::min(row / fields_, fields_);
      const int64_t j = row / fields_ > fields_ ? fields_ : row % fields_;
      positions.push_back(pair_index.at(std::minmax(i, j)));
    }
    return put(terms, 0, positions, std::ssize(pairs));
  }

  Value readout_row(size_t layer) const {
    return reshape(readouts_[layer], {1, readouts_[layer].size(0)});
  }

  /// V, of [F + 1, maps]: what each map of the last layer but one adds to the logit is x' V.
  Value linear_coefficients() const {
    const size_t last = weights_.size() - 1;
    const Value through_last = matmul(weights_[last], readouts_[last]);
    return concat(
        {reshape(through_last, {fields_, weights_[last - 1].size(1)}), readout_row(last - 1)}, 0);
  }

  /// B, of [pairs, maps]: what each map of the last layer but two adds to the logit is P B.
  Value quadratic_coefficients() const {
    const size_t layer = weights_.size() - 3;
    const Value mixed = matmul(linear_coefficients(), weights_[layer + 1], {.b = true});
    const Shape by_term{(fields_ + 1) * fields_, weights_[layer].size(1)};
    return by_pair(concat({reshape(mixed, by_term), readout_row(layer)}, 0));
  }

  Value quadratic() const {
    return sum_per_row(
        matmul(pair_products(extended_), by_pair(matmul(weights_[0], readouts_[0]))));
  }

  /// Row `i * F + j` of the first weight, times V, multiplies `x'[i] * x'[j]` and each `x'[k]`.
  Value two_layers() const {
    const Value terms = matmul(weights_[0], linear_coefficients(), {.b = true});
    const Monomials monomials{fields_ + 1};
    std::vector<int64_t> positions;
    for (int64_t row = 0; row < terms.size(0); ++row) {
      for (int64_t k = 0; k <= fields_; ++k) {
        positions.push_back(monomials.position({row / fields_, row % fields_, k}));
      }
    }
    const Value flat = reshape(terms, {product(terms.shape())});
    return sum_per_row(cubic(extended_, put(flat, 0, positions, monomials.size())));
  }

  /// The first layer is P A and the last two fold into P B. Any layers between run as they are.
  Value general() const {
    const int64_t first_maps = weights_[0].size(1);
    const Value both = matmul(pair_products(extended_),
                              concat({by_pair(weights_[0]), quadratic_coefficients()}, 1));
    Value maps = slice(both, 1, 0, first_maps);
    std::vector<Value> terms;
    for (size_t layer = 1; layer + 2 < weights_.size(); ++layer) {
      terms.push_back(matmul(maps, readouts_[layer - 1]));
      maps = cin_layer(x_, maps, weights_[layer]);
    }
    terms.push_back(sum(maps * slice(both, 1, first_maps, both.size(1)), 1));
    return sum_per_row(concat(terms, 1));
  }

  int64_t fields_;
  std::span<const Value> weights_;
  std::vector<Value> readouts_;  // [maps, 1] per layer.
  Value x_;
  Value extended_;
};

/// Folded, the work grows with the cube of the fields instead of with the maps, so many fields with
/// few maps are better left alone.
bool folding_pays(const Operands& cin) {
  constexpr int64_t kAlwaysCheap = 64;
  const int64_t fields = cin[0].size(1);
  return fields <= kAlwaysCheap || cin.inputs.size() != 4 || fields < 4 * cin[2].size(1);
}

}  // namespace

Graph fold_cin(const Graph& graph) {
  return rewrite(graph, [](const Operands& in) {
    const bool is_polynomial = in.op.name == "cin" && !in.attributes.flag("relu");
    return is_polynomial && folding_pays(in) ? Fold(in).logit() : Value();
  });
}

}  // namespace scull
