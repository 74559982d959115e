#include "scull/graph/ops/softmax.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/reduce.h"

namespace scull::ops {
namespace {

Type choices_type(const Operands& in) {
  in.require(in.shape(0).size() >= 2, "the input needs at least two axes");
  return {in.shape(0)};
}

Value sum_last(Value x) { return sum(x, std::ssize(x.shape()) - 1); }

const Op& kSoftmax = Ops::add({
    .name = "softmax",
    .signature = "r",
    .type = choices_type,
    .gradient = [](Value result, Value incoming,
                   size_t) { return result * (incoming - sum_last(incoming * result)); },
});

const Op& kLogSoftmax = Ops::add({
    .name = "log_softmax",
    .signature = "r",
    .type = choices_type,
    .gradient =
        [](Value result, Value incoming, size_t) {
          const Value total = sum_last(incoming);
          return incoming - softmax(result.input(0)) * total;
        },
});

const Op& kOneHot = Ops::add({
    .name = "one_hot",
    .signature = "r",
    .type =
        [](const Operands& in) {
          in.require(in.shape(0).size() == 2 && in.shape(0)[1] == Dim(1),
                     "each row must hold one number");
          return Type{{in.shape(0)[0], in.attributes.integer("count")}};
        },
    .gradient = [](Value, Value, size_t) { return Value(); },
});

}  // namespace

Value softmax(Value x) { return x.graph().add(kSoftmax, {x}); }
Value log_softmax(Value x) { return x.graph().add(kLogSoftmax, {x}); }

Value one_hot(Value positions, int64_t count) {
  return positions.graph().add(kOneHot, {positions}, {{"count", count}});
}

}  // namespace scull::ops
