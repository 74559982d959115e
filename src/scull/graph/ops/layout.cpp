#include "scull/graph/ops/layout.h"

#include <cmath>
#include <utility>

#include "scull/graph/op.h"

namespace scull::ops {
namespace {

const Op& kReshape = Ops::add({
    .name = "reshape",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const Shape& shape = in.attributes.shape("shape");
          in.require(product(shape) == product(in.shape(0)),
                     "the input must have as many elements as " + to_string(shape));
          return Type{shape};
        },
    .gradient = [](Value result, Value incoming,
                   size_t) { return reshape(incoming, result.input(0).shape()); },
});

const Op& kSwapAxes = Ops::add({
    .name = "swap_axes",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const size_t axis = in.fixed_axis();
          Shape shape = in.shape(0);
          in.require(axis + 1 < shape.size(), "another axis must follow the given one");
          std::swap(shape[axis], shape[axis + 1]);
          return Type{shape};
        },
    .gradient = [](Value result, Value incoming,
                   size_t) { return swap_axes(incoming, result.attributes().integer("axis")); },
});

const Op& kConcat = Ops::add({
    .name = "concat",
    .signature = "r+",
    .type =
        [](const Operands& in) {
          const size_t axis = in.fixed_axis();
          Shape shape = in.shape(0);
          int64_t total = 0;
          for (const Value& part : in.inputs) {
            in.require(part.shape().size() == shape.size(), "the ranks must be equal");
            shape[axis] = part.size(axis);
            in.require(part.shape() == shape, "the shapes may differ only along the axis");
            total += part.size(axis);
          }
          shape[axis] = total;
          return Type{shape};
        },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          const int64_t axis = result.attributes().integer("axis");
          int64_t begin = 0;
          for (size_t earlier = 0; earlier < input; ++earlier) {
            begin += result.input(earlier).size(axis);
          }
          return slice(incoming, axis, begin, begin + result.input(input).size(axis));
        },
});

const Op& kSlice = Ops::add({
    .name = "slice",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const size_t axis = in.fixed_axis();
          const int64_t begin = in.attributes.integer("begin");
          const int64_t end = in.attributes.integer("end");
          Shape shape = in.shape(0);
          in.require(0 <= begin && begin < end && end <= shape[axis].size,
                     "the range must lie within the axis");
          shape[axis] = end - begin;
          return Type{shape};
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          const Attributes& range = result.attributes();
          const int64_t axis = range.integer("axis");
          return pad(incoming, axis, range.integer("begin"),
                     result.input(0).size(axis) - range.integer("end"));
        },
});

const Op& kPad = Ops::add({
    .name = "pad",
    .signature = "r",
    .type =
        [](const Operands& in) {
          const size_t axis = in.fixed_axis();
          const int64_t before = in.attributes.integer("before");
          const int64_t after = in.attributes.integer("after");
          in.require(before >= 0 && after >= 0, "the padding must not be negative");
          in.require(std::isfinite(in.attributes.real("fill")), "the fill must be finite");
          Shape shape = in.shape(0);
          in.require(after <= INT64_MAX - shape[axis].size - before, "the padding is too large");
          shape[axis].size += before + after;
          return Type{shape};
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          const int64_t axis = result.attributes().integer("axis");
          const int64_t before = result.attributes().integer("before");
          return slice(incoming, axis, before, before + result.input(0).size(axis));
        },
});

}  // namespace

Value reshape(Value x, const Shape& shape) {
  if (x.node().is("reshape")) x = x.input(0);
  return x.shape() == shape ? x : x.graph().add(kReshape, {x}, {{"shape", shape}});
}

Value flatten_rows(Value x) { return reshape(x, {batch_dim(), product(x.shape()).size}); }

Value swap_axes(Value x, int64_t axis) { return x.graph().add(kSwapAxes, {x}, {{"axis", axis}}); }

Value concat(const std::vector<Value>& parts, int64_t axis) {
  if (parts.empty()) fail("concat: it needs at least one input");
  return parts.size() == 1 ? parts[0] : parts[0].graph().add(kConcat, parts, {{"axis", axis}});
}

Value slice(Value x, int64_t axis, int64_t begin, int64_t end) {
  return x.graph().add(kSlice, {x}, {{"axis", axis}, {"begin", begin}, {"end", end}});
}

Value pad(Value x, int64_t axis, int64_t before, int64_t after, double fill) {
  return x.graph().add(kPad, {x},
                       {{"axis", axis}, {"before", before}, {"after", after}, {"fill", fill}});
}

}  // namespace scull::ops
