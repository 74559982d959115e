#include "scull/graph/ops/indexing.h"

#include <algorithm>

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"

namespace scull::ops {
namespace {

void require_positions_below(const Operands& in, int64_t size) {
  in.require(std::ranges::all_of(in.attributes.integers("positions"),
                                 [size](int64_t position) { return position < size; }),
             "every position must lie within the axis");
}

const Op& kTake = Ops::add({
    .name = "take",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const size_t axis = in.fixed_axis();
          Shape shape = in.shape(0);
          require_positions_below(in, shape[axis].size);
          shape[axis] = std::ssize(in.attributes.integers("positions"));
          return Type{shape};
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          const int64_t axis = result.attributes().integer("axis");
          return put(incoming, axis, result.attributes().integers("positions"),
                     result.input(0).size(axis));
        },
});

const Op& kPut = Ops::add({
    .name = "put",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const size_t axis = in.fixed_axis();
          Shape shape = in.shape(0);
          in.require(shape[axis].size == std::ssize(in.attributes.integers("positions")),
                     "each element along the axis needs a position");
          shape[axis] = in.attributes.integer("size");
          require_positions_below(in, shape[axis].size);
          return Type{shape};
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          return take(incoming, result.attributes().integer("axis"),
                      result.attributes().integers("positions"));
        },
});

/// With a row per example; or one list that they all share.
bool is_index(const Shape& shape) {
  return symbol_of(shape) == kBatch || (shape.size() == 1 && shape[0].is_fixed());
}

const Op& kGather = Ops::add({
    .name = "gather",
    .signature = "ri",
    .type =
        [](const Operands& in) {
          in.require(in.shape(0).size() == 2 && symbol_of(in.shape(0)) != kBatch,
                     "the rows must be a matrix that is not laid out by example");
          in.require(is_index(in.shape(1)), "the index must have a row per example, or be a list");
          Shape shape = in.shape(1);
          shape.push_back(in.shape(0)[1]);
          return Type{shape};
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          return scatter_add(incoming, result.input(1), result.input(0).shape()[0]);
        },
});

const Op& kScatterAdd = Ops::add({
    .name = "scatter_add",
    .signature = "ri*",
    .type =
        [](const Operands& in) {
          const Shape& count = in.attributes.shape("count");
          for (size_t pair = 0; pair < in.inputs.size(); pair += 2) {
            const Shape& x = in.shape(pair);
            const Shape& index = in.shape(pair + 1);
            in.require(!x.empty() && Shape(x.begin(), x.end() - 1) == index && is_index(index),
                       "each vector of each example needs one index");
            in.require(x.back() == in.shape(0).back(), "all vectors must be equally wide");
          }
          in.require(count.size() == 1 && symbol_of(count) != kBatch,
                     "the result must not be laid out by example");
          return Type{{count[0], in.shape(0).back()}};
        },
    .gradient = [](Value result, Value incoming,
                   size_t input) { return gather(incoming, result.input(input + 1)); },
});

}  // namespace

Value take(Value x, int64_t axis, const std::vector<int64_t>& positions) {
  return x.graph().add(kTake, {x}, {{"axis", axis}, {"positions", positions}});
}

Value put(Value x, int64_t axis, const std::vector<int64_t>& positions, int64_t size) {
  return x.graph().add(kPut, {x}, {{"axis", axis}, {"positions", positions}, {"size", size}});
}

Value gather(Value rows, Value index) { return rows.graph().add(kGather, {rows, index}); }

Value scatter_add(Value x, Value index, const Dim& count) {
  return x.graph().add(kScatterAdd, {x, index}, {{"count", Shape{count}}});
}

Value add_scattered(Value first, Value second) {
  if (first.node().op != &kScatterAdd || second.node().op != &kScatterAdd ||
      first.shape() != second.shape()) {
    return first + second;
  }
  std::vector<Value> pairs = first.inputs();
  std::ranges::copy(second.inputs(), std::back_inserter(pairs));
  return first.graph().add(kScatterAdd, pairs, first.attributes());
}

}  // namespace scull::ops
