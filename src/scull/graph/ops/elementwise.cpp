#include "scull/graph/ops/elementwise.h"

#include <cmath>

#include "scull/graph/op.h"
#include "scull/graph/ops/reduce.h"

namespace scull {
namespace {

Type same_type(const Operands& in) {
  for (const Value& input : in.inputs) {
    in.require(input.shape() == in.shape(0), "the shapes must be equal");
  }
  return {in.shape(0)};
}

Type broadcast_type(const Operands& in) {
  const bool first_is_longer = in.shape(0).size() >= in.shape(1).size();
  Shape shape = in.shape(first_is_longer ? 0 : 1);
  const Shape& shorter = in.shape(first_is_longer ? 1 : 0);
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim& dim = shape[shape.size() - shorter.size() + axis];
    if (dim == Dim(1)) dim = shorter[axis];
    in.require(shorter[axis] == dim || shorter[axis] == Dim(1),
               "each pair of dimensions must be equal, or one of them 1");
  }
  return {shape};
}

const Op& kAdd = Ops::add({
    .name = "add",
    .signature = "rr",
    .type = broadcast_type,
    .gradient = [](Value result, Value incoming,
                   size_t input) { return ops::sum_to(incoming, result.input(input).shape()); },
});

const Op& kSubtract = Ops::add({
    .name = "subtract",
    .signature = "rr",
    .type = broadcast_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          const Value summed = ops::sum_to(incoming, result.input(input).shape());
          return input == 0 ? summed : -1.0 * summed;
        },
});

const Op& kMultiply = Ops::add({
    .name = "multiply",
    .signature = "rr",
    .type = broadcast_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return ops::sum_to(incoming * result.input(1 - input), result.input(input).shape());
        },
});

Type scaled_type(const Operands& in) {
  in.require(std::isfinite(in.attributes.real("factor")), "the factor must be finite");
  return {in.shape(0)};
}

Value scaled_gradient(Value result, Value incoming, size_t /*input*/) {
  const double factor = result.attributes().real("factor");
  return factor == 0 ? Value() : factor * incoming;
}

const Op& kScale =
    Ops::add({.name = "scale", .signature = "r", .type = scaled_type, .gradient = scaled_gradient});

const Op& kScaleGradient = Ops::add({
    .name = "scale_gradient",
    .signature = "r",
    .type = scaled_type,
    .gradient = scaled_gradient,
    .composition = [](const Operands& in) { return in[0]; },
});

Type shifted_type(const Operands& in) {
  in.require(std::isfinite(in.attributes.real("offset")), "the offset must be finite");
  return {in.shape(0)};
}

const Op& kShift = Ops::add({
    .name = "shift",
    .signature = "r",
    .type = shifted_type,
    .gradient = [](Value, Value incoming, size_t) { return incoming; },
});

const Op& kShiftInScoring = Ops::add({
    .name = "shift_in_scoring",
    .signature = "r",
    .type = shifted_type,
    .composition = [](const Operands& in) { return in[0] + in.attributes.real("offset"); },
});

const Op& kPower = Ops::add({
    .name = "power",
    .signature = "r",
    .type =
        [](const Operands& in) {
          in.require(std::isfinite(in.attributes.real("exponent")), "the exponent must be finite");
          return Type{in.shape(0)};
        },
    .gradient =
        [](Value result, Value incoming, size_t) {
          const double exponent = result.attributes().real("exponent");
          return incoming * (exponent * ops::power(result.input(0), exponent - 1));
        },
});

// The gradient reads the result, so that the input need not be kept and can be fused away.
const Op& kRelu = Ops::add({
    .name = "relu",
    .signature = "r",
    .type = same_type,
    .gradient = [](Value result, Value incoming,
                   size_t) { return ops::keep_where_positive(incoming, result); },
});

const Op& kKeepWherePositive = Ops::add({
    .name = "keep_where_positive",
    .signature = "rr",
    .type = same_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          return input == 0 ? ops::keep_where_positive(incoming, result.input(1)) : Value();
        },
});

const Op& kSigmoid = Ops::add({
    .name = "sigmoid",
    .signature = "r",
    .type = same_type,
    .gradient = [](Value result, Value incoming,
                   size_t) { return incoming * (result - result * result); },
});

const Op& kTanh = Ops::add({
    .name = "tanh",
    .signature = "r",
    .type = same_type,
    .gradient = [](Value result, Value incoming,
                   size_t) { return incoming - incoming * result * result; },
});

const Op& kSoftplus = Ops::add({
    .name = "softplus",
    .signature = "r",
    .type = same_type,
    .gradient = [](Value result, Value incoming,
                   size_t) { return incoming * ops::sigmoid(result.input(0)); },
});

const Op& kLogisticLoss = Ops::add({
    .name = "logistic_loss",
    .signature = "rr",
    .type = same_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          if (input == 1) return -1.0 * (incoming * result.input(0));
          return incoming * (ops::sigmoid(result.input(0)) - result.input(1));
        },
});

}  // namespace

Value operator+(Value a, Value b) { return a.graph().add(kAdd, {a, b}); }
Value operator-(Value a, Value b) { return a.graph().add(kSubtract, {a, b}); }
Value operator*(Value a, Value b) { return a.graph().add(kMultiply, {a, b}); }
Value operator*(double factor, Value x) { return x.graph().add(kScale, {x}, {{"factor", factor}}); }
Value operator+(Value x, double offset) { return x.graph().add(kShift, {x}, {{"offset", offset}}); }

namespace ops {

Value relu(Value x) { return x.graph().add(kRelu, {x}); }
Value sigmoid(Value x) { return x.graph().add(kSigmoid, {x}); }
Value tanh(Value x) { return x.graph().add(kTanh, {x}); }
Value softplus(Value x) { return x.graph().add(kSoftplus, {x}); }

Value power(Value x, double exponent) {
  return x.graph().add(kPower, {x}, {{"exponent", exponent}});
}

Value keep_where_positive(Value x, Value condition) {
  return x.graph().add(kKeepWherePositive, {x, condition});
}

Value is_positive(Value x) { return keep_where_positive(ones_like(x), x); }
Value ones_like(Value x) { return 0.0 * x + 1.0; }

Value logistic_loss(Value logit, Value label) {
  return logit.graph().add(kLogisticLoss, {logit, label});
}

Value scale_gradient(Value x, double factor) {
  return x.graph().add(kScaleGradient, {x}, {{"factor", factor}});
}

Value shift_in_scoring(Value x, double offset) {
  return x.graph().add(kShiftInScoring, {x}, {{"offset", offset}});
}

}  // namespace ops
}  // namespace scull
