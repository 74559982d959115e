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

const Op& kMatmul = Ops::add({
    .name = "matmul",
    .signature = "rr",
    .type = [](const Operands& in) { return product_type(in, transposed_of(in.attributes)); },
    .gradient =
        [](Value result, Value incoming, size_t input) {
          const Transposed t = transposed_of(result.attributes());
          const Value a = result.input(0);
          const Value b = result.input(1);
          if (input == 0) {
            return t.a ? matmul(b, incoming, {t.b, true}) : matmul(incoming, b, {false, !t.b});
          }
          return t.b ? matmul(incoming, a, {true, t.a}) : matmul(a, incoming, {!t.a, false});
        },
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

Value linear(Value x, Value weight, Value bias, bool with_relu) {
  return x.graph().add(kLinear, {x, weight, bias}, {{"relu", int64_t{with_relu}}});
}

}  // namespace scull::ops
