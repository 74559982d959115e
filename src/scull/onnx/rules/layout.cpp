#include "scull/graph/ops/layout.h"

#include <algorithm>
#include <numeric>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/onnx/rules/pairs.h"
#include "scull/onnx/translator.h"

namespace scull::onnx::layout_rules {
namespace {

int64_t axis_of(Value node) { return node.attributes().integer("axis"); }

Term sum_of(Translator& onnx, Value sum, bool keeps_axes) {
  const int64_t begin = sum.attributes().integer("begin");
  std::vector<int64_t> axes(sum.attributes().integer("end") - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return onnx.reduce("ReduceSum", onnx(sum.input(0)), std::move(axes), keeps_axes);
}

Term sum(Translator& onnx, Value node) {
  if (Term term = sum_of_cubic(onnx, node); !term.empty()) return term;
  return node.shape() == node.input(0).shape() ? onnx(node.input(0)) : sum_of(onnx, node, true);
}

bool drops_summed_axes(Value sum, const Shape& shape) {
  Shape left = sum.shape();
  left.erase(left.begin() + sum.attributes().integer("begin"),
             left.begin() + sum.attributes().integer("end"));
  return left == shape;
}

Term reshape(Translator& onnx, Value node) {
  Value x = node.input(0);
  while (x.node().is("reshape")) x = x.input(0);
  if (x.shape() == node.shape()) return onnx(x);
  if (x.node().is("sum") && drops_summed_axes(x, node.shape())) return sum_of(onnx, x, false);
  return onnx.reshape(onnx(x), onnx.sizes(node.shape()));
}

Term broadcast(Translator& onnx, Value node) {
  const Value x = node.input(0);
  const size_t added_axes = node.shape().size() - x.shape().size();
  // `Expand` leaves an axis alone for which it is given 1.
  std::vector<int64_t> sizes = onnx.sizes(node.shape());
  for (size_t axis = added_axes; axis < sizes.size(); ++axis) {
    if (x.shape()[axis - added_axes] == node.shape()[axis]) sizes[axis] = 1;
  }
  if (sizes[0] > 0) return onnx.op("Expand", {onnx(x), onnx.integers(sizes)});
  std::vector<Term> shape{onnx.count_rows()};
  if (node.size(0) > 1) shape[0] = onnx.op("Mul", {shape[0], onnx.integer(node.size(0))});
  if (sizes.size() > 1) shape.push_back(onnx.integers({sizes.begin() + 1, sizes.end()}));
  return onnx.op("Expand", {onnx(x), onnx.concat(shape, 0)});
}

Term swap_axes(Translator& onnx, Value node) {
  std::vector<int64_t> order(node.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis_of(node)], order[axis_of(node) + 1]);
  return onnx.transpose(onnx(node.input(0)), std::move(order));
}

Term concat(Translator& onnx, Value node) {
  return onnx.concat(onnx.operands(node), axis_of(node));
}

Term slice(Translator& onnx, Value node) {
  return onnx.slice(onnx(node.input(0)), axis_of(node), node.attributes().integer("begin"),
                    node.attributes().integer("end"));
}

Term pad(Translator& onnx, Value node) {
  const Attributes& attributes = node.attributes();
  std::vector<int64_t> pads(2 * node.shape().size());
  pads[axis_of(node)] = attributes.integer("before");
  pads[axis_of(node) + node.shape().size()] = attributes.integer("after");
  return onnx.op("Pad",
                 {onnx(node.input(0)), onnx.integers(pads), onnx.real(attributes.real("fill"))});
}

Term take(Translator& onnx, Value node) {
  Value x = node.input(0);
  std::vector<int64_t> positions = node.attributes().integers("positions");
  if (std::ranges::min(positions) < 0) {
    x = ops::pad(x, axis_of(node), 1, 0);
    for (int64_t& position : positions) position = std::max<int64_t>(position + 1, 0);
  }
  return onnx.gather(onnx(x), onnx.integers(positions), axis_of(node));
}

/// A sum of takes: the first thing put at each position, the second, and so on.
Term put(Translator& onnx, Value node) {
  const int64_t size = node.size(axis_of(node));
  std::vector<std::vector<int64_t>> rounds(1, std::vector<int64_t>(size, -1));
  std::vector<size_t> counts(size);
  int64_t from = 0;
  for (const int64_t to : node.attributes().integers("positions")) {
    if (to >= 0 && counts[to] == rounds.size()) rounds.emplace_back(size, -1);
    if (to >= 0) rounds[counts[to]++][to] = from;
    ++from;
  }
  Value total;
  for (const std::vector<int64_t>& positions : rounds) {
    const Value taken = ops::take(node.input(0), axis_of(node), positions);
    total = total ? total + taken : taken;
  }
  return onnx(total);
}

Term unsqueeze(Translator& onnx, Value node) {
  return onnx.unsqueeze(onnx(node.input(0)), axis_of(node));
}

Term squeeze(Translator& onnx, Value node) {
  return onnx.squeeze(onnx(node.input(0)), axis_of(node));
}

const Registration<Rule> kRules{
    {"sum", sum},
    {"reshape", reshape},
    {"broadcast", broadcast},
    {"swap_axes", swap_axes},
    {"concat", concat},
    {"slice", slice},
    {"pad", pad},
    {"take", take},
    {"put", put},
    {"unsqueeze", unsqueeze},
    {"squeeze", squeeze},
};

}  // namespace
}  // namespace scull::onnx::layout_rules
