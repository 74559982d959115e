#include "scull/graph/ops/dropout.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"

namespace scull::ops {
namespace {

Type dropped_type(const Operands& in) {
  const double rate = in.attributes.real("rate");
  const int64_t stream = in.attributes.integer("stream");
  in.require(rate >= 0 && rate < 1, "the rate must be at least 0 and below 1");
  in.require(stream >= 0 && stream <= UINT32_MAX, "the stream must fit 32 bits");
  in.require(symbol_of(in.shape(0)) == kBatch, "the input must be laid out by example");
  return {in.shape(0)};
}

const Op& kDropout = Ops::add({
    .name = "dropout",
    .signature = "r",
    .type = dropped_type,
    .composition = [](const Operands& in) { return in[0]; },
});

const Op& kDrop = Ops::add({
    .name = "drop",
    .signature = "ri",
    .type =
        [](const Operands& in) {
          in.require(in.shape(1) == Shape{batch_dim(), 1}, "each example needs one key");
          return dropped_type(in);
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          const DropRule rule(result.attributes());
          // After a ReLU the result shows what was kept, which saves drawing it again.
          if (rule.with_relu) return rule.factor * keep_where_positive(incoming, result);
          return drop(incoming, result.input(1), result.attributes().real("rate"), rule.stream,
                      /*with_relu=*/false);
        },
});

}  // namespace

Value dropout(Value x, double rate, uint32_t stream) {
  return x.graph().add(kDropout, {x}, {{"rate", rate}, {"stream", int64_t{stream}}});
}

Value drop(Value x, Value keys, double rate, uint32_t stream, bool with_relu) {
  return x.graph().add(kDrop, {x, keys},
                       {{"rate", rate}, {"stream", int64_t{stream}}, {"relu", int64_t{with_relu}}});
}

DropRule::DropRule(const Attributes& attributes)
    : stream(static_cast<uint32_t>(attributes.integer("stream"))),
      threshold(static_cast<int32_t>(attributes.real("rate") * 0x1p31)),
      factor(1 / (1 - attributes.real("rate"))),
      with_relu(attributes.flag("relu")) {}

}  // namespace scull::ops
