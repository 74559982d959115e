#include "scull/onnx/rules/pairs.h"

#include <algorithm>

#include "scull/graph/ops/cubic.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/pairs.h"

namespace scull::onnx {
namespace {

/// The products of two columns that lie on the same side of `cut`. On each side, column i meets
/// those s places further round a circle, for s up to half the circle, so one gather gives them
/// all.
class Circles {
 public:
  Circles(int64_t count, int64_t cut) : count_(count), shifts_(std::max(cut, count - cut) / 2 + 1) {
    for (int64_t shift = 0; shift < shifts_; ++shift) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t first = i < cut ? 0 : cut;
        const int64_t partner = first + (i - first + shift) % (i < cut ? cut : count - cut);
        positions_.emplace(std::minmax(i, partner), partners_.size());
        partners_.push_back(partner);
      }
    }
  }

  int64_t size() const { return std::ssize(partners_); }
  int64_t position(int64_t i, int64_t j) const { return positions_.at(std::minmax(i, j)); }

  /// `weight` has a row per position. Runtimes gather single numbers slowly and whole lines
  /// quickly, so the products are made with x's rows along the last axis.
  Term times(Translator& onnx, Value x, Value weight) const {
    const Term lines = onnx.transpose(onnx(x), {1, 0});
    const Term partners = onnx.gather(lines, onnx.integers(partners_, {shifts_, count_}));
    const Term products =
        onnx.reshape(onnx.op("Mul", {partners, lines}), {size(), onnx.sizes(x.shape())[0]});
    if (onnx.is_plain()) return onnx.op("MatMul", {onnx.transpose(products, {1, 0}), onnx(weight)});
    return onnx.op("Gemm", {products, onnx(weight)}, {{"transA", int64_t{1}}});
  }

 private:
  int64_t count_;
  int64_t shifts_;
  std::vector<int64_t> partners_;
  std::map<std::pair<int64_t, int64_t>, int64_t> positions_;
};

/// With a row per pair; empty unless the node is a product of pairs.
Value weight_of_pairs(Translator& onnx, Value node) {
  if (!node.node().is("matmul") || !node.input(0).node().is("pair_products") ||
      node.attributes().flag("transpose_a") || !onnx.is_constant(node.input(1))) {
    return {};
  }
  return node.attributes().flag("transpose_b") ? ops::swap_axes(node.input(1), 0) : node.input(1);
}

}  // namespace

Term product_of_pairs(Translator& onnx, Value matmul) {
  const Value weight = weight_of_pairs(onnx, matmul);
  if (!weight) return {};
  const Value x = matmul.input(0).input(0);
  const Circles all(x.size(1), 0);
  std::vector<int64_t> positions;
  for (const auto& [i, j] : ops::ordered_pairs(x.size(1))) positions.push_back(all.position(i, j));
  return all.times(onnx, x, ops::put(weight, 0, positions, all.size()));
}

// Of any three columns, two lie in the same half. So the pairs within the halves are enough, and
// they are half of all pairs.
Term sum_of_cubic(Translator& onnx, Value sum) {
  const Value flat = sum.input(0);
  if (!flat.node().is("reshape") || flat.shape().size() != 2 || flat.shape()[0] != batch_dim() ||
      sum.attributes().integer("begin") != 1 || !flat.input(0).node().is("cubic") ||
      !onnx.is_constant(flat.input(0).input(1))) {
    return {};
  }
  const Value x = flat.input(0).input(0);
  const int64_t count = x.size(1);
  const int64_t cut = count / 2;
  const Circles halves(count, cut);
  std::vector<int64_t> positions;
  for (const auto& [low, middle, high] : ops::Monomials{count}.factors()) {
    positions.push_back(middle < cut ? halves.position(low, middle) * count + high
                                     : halves.position(middle, high) * count + low);
  }
  const Value terms = ops::put(flat.input(0).input(1), 0, positions, halves.size() * count);
  const Term factors = halves.times(onnx, x, ops::reshape(terms, {halves.size(), count}));
  const Term by_row = onnx.reshape(onnx.op("Mul", {onnx(x), factors}),
                                   onnx.sizes({batch_dim(), flat.size(1) * count}));
  return onnx.reduce("ReduceSum", by_row, {1}, true);
}

}  // namespace scull::onnx
