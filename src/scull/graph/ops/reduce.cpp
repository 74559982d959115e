#include "scull/graph/ops/reduce.h"

#include <algorithm>

#include "scull/graph/op.h"
#include "scull/graph/ops/layout.h"

namespace scull::ops {
namespace {

const Op& kSum = Ops::add({
    .name = "sum",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const int64_t begin = in.attributes.integer("begin");
          const int64_t end = in.attributes.integer("end");
          Shape shape = in.shape(0);
          in.require(0 <= begin && begin < end && end <= std::ssize(shape), "the axes must exist");
          std::fill(shape.begin() + begin, shape.begin() + end, Dim(1));
          return Type{shape};
        },
    .gradient = [](Value result, Value incoming,
                   size_t) { return broadcast(incoming, result.input(0).shape()); },
});

const Op& kBroadcast = Ops::add({
    .name = "broadcast",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const Shape& from = in.shape(0);
          const Shape& to = in.attributes.shape("shape");
          const auto fits = [](const Dim& a, const Dim& b) { return a == b || a == Dim(1); };
          in.require(
              from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), fits),
              "each dimension must be 1 or match " + to_string(to));
          return Type{to};
        },
    .gradient = [](Value result, Value incoming,
                   size_t) { return sum_to(incoming, result.input(0).shape()); },
});

}  // namespace

Value sum(Value x, int64_t begin, int64_t end) {
  return x.graph().add(kSum, {x}, {{"begin", begin}, {"end", end}});
}

Value sum_per_row(Value x) { return sum(flatten_rows(x), 1); }

Value broadcast(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add(kBroadcast, {x}, {{"shape", shape}});
}

Value sum_to(Value x, const Shape& shape) {
  Shape target = shape;
  target.insert(target.begin(), x.shape().size() - shape.size(), Dim(1));
  // Neighbouring axes are summed at once, innermost first, so that the batch comes last.
  for (int64_t end = std::ssize(target); end > 0;) {
    int64_t begin = end;
    while (begin > 0 && x.shape()[begin - 1] != target[begin - 1]) --begin;
    if (begin < end) x = sum(x, begin, end);
    end = begin - 1;
  }
  return reshape(x, shape);
}

}  // namespace scull::ops
