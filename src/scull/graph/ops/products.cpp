#include "scull/graph/ops/products.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"

namespace scull::ops {
namespace {

Type product_type(const Operands& in, Transposed transposed) {
  const Shape& a = in.shape(0);
  const Shape& b = in.shape(1);
  in.require(a.size() == 2 && b.size() == 2, "both operands must be matrices");
  in.require(a[transposed.a ? 0 : 1] == b[transposed.b ? 1 : 0],
             "the inner dimensions must be equal");
  return {{a[transposed.a ? 1 : 0], b[transposed.b ? 0 : 1]}};
}

Transposed transposed_of(const Attributes& attributes) {
  return {attributes.flag("transpose_a"), attributes.flag("transpose_b")};
}

template <Value (*kMultiply)(Value, Value, Transposed)>
Value product_gradient(Value result, Value incoming, size_t input) {
  const Transposed t = transposed_of(result.attributes());
  const Value a = result.input(0);
  const Value b = result.input(1);
  if (input == 0) {
    return t.a ? kMultiply(b, incoming, {t.b, true}) : kMultiply(incoming, b, {false, !t.b});
  }
  return t.b ? kMultiply(incoming, a, {true, t.a}) : kMultiply(a, incoming, {!t.a, false});
}

const Op& kMatmul = Ops::add({
    .name = "matmul",
    .signature = "rr",
    .type = [](const Operands& in) { return product_type(in, transposed_of(in.attributes)); },
    .gradient = product_gradient<matmul>,
});

const Op& kBatchedMatmul = Ops::add({
    .name = "batched_matmul",
    .signature = "rr",
    .type =
        [](const Operands& in) {
          const Shape& a = in.shape(0);
          const Shape& b = in.shape(1);
          const Transposed t = transposed_of(in.attributes);
          in.require(a.size() == 3 && b.size() == 3 && a[0] == b[0],
                     "the operands must hold equally many matrices");
          in.require(a[t.a ? 1 : 2] == b[t.b ? 2 : 1], "the inner dimensions must be equal");
          return Type{{a[0], a[t.a ? 2 : 1], b[t.b ? 1 : 2]}};
        },
    .gradient = product_gradient<batched_matmul>,
});

const Op& kLinear = Ops::add({
    .name = "linear",
    .signature = "rrr",
    .type =
        [](const Operands& in) {
          Type type = product_type(in, {});
          in.require(in.shape(2) == Shape{type.shape[1]}, "each output needs one bias");
          return type;
        },
    .composition =
        [](const Operands& in) {
          const Value affine = matmul(in[0], in[1]) + in[2];
          return in.attributes.flag("relu") ? relu(affine) : affine;
        },
});

}  // namespace

Value matmul(Value a, Value b, Transposed transposed) {
  return a.graph().add(
      kMatmul, {a, b},
      {{"transpose_a", int64_t{transposed.a}}, {"transpose_b", int64_t{transposed.b}}});
}

Value batched_matmul(Value a, Value b, Transposed transposed) {
  return a.graph().add(
      kBatchedMatmul, {a, b},
      {{"transpose_a", int64_t{transposed.a}}, {"transpose_b", int64_t{transposed.b}}});
}

Value linear(Value x, Value weight, Value bias, bool with_relu) {
  return x.graph().add(kLinear, {x, weight, bias}, {{"relu", int64_t{with_relu}}});
}

}  // namespace scull::ops
