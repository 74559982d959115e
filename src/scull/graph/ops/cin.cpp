#include "scull/graph/ops/cin.h"

#include "scull/graph/op.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"

namespace scull::ops {
namespace {

/// The number of products `fields[i] * maps[j]`, from the first two operands.
int64_t count_products(const Operands& in) {
  in.require(in.shape(0).size() == 2 && in.shape(1).size() == 2 && in.shape(0)[0] == in.shape(1)[0],
             "fields and maps must be matrices with the same rows");
  return in[0].size(1) * in[1].size(1);
}

Type layer_type(const Operands& in) {
  const int64_t products = count_products(in);
  in.require(in.shape(2).size() == 2 && in.shape(2)[0] == Dim(products),
             "the weight needs a row per field and map");
  return {{in.shape(0)[0], in.shape(2)[1]}};
}

Value as_column(Value x) { return reshape(x, {x.shape()[0], x.size(1), 1}); }
Value as_row(Value x) { return reshape(x, {x.shape()[0], 1, x.size(1)}); }

Value outer_products(const Operands& in) {
  return reshape(as_column(in[0]) * as_row(in[1]), {in.shape(0)[0], count_products(in)});
}

// Takes fields, maps, weight and the layer's incoming gradient. Gives the gradients of fields and
// maps side by side, since one product serves both.
const Op& kLayerInputGradients = Ops::add({
    .name = "cin_layer_input_gradients",
    .signature = "rrrr",
    .type =
        [](const Operands& in) {
          in.require(in.shape(3) == layer_type(in).shape, "each output needs one gradient");
          return Type{{in.shape(0)[0], in[0].size(1) + in[1].size(1)}};
        },
    .composition =
        [](const Operands& in) {
          const Value products = reshape(matmul(in[3], in[2], {.b = true}),
                                         {in.shape(0)[0], in[0].size(1), in[1].size(1)});
          return concat({reshape(sum(products * as_row(in[1]), 2), in.shape(0)),
                         reshape(sum(products * as_column(in[0]), 1), in.shape(1))},
                        1);
        },
});

// Takes fields, maps and the layer's incoming gradient.
const Op& kLayerWeightGradient = Ops::add({
    .name = "cin_layer_weight_gradient",
    .signature = "rrr",
    .type =
        [](const Operands& in) {
          const int64_t products = count_products(in);
          in.require(in.shape(2).size() == 2 && in.shape(2)[0] == in.shape(0)[0],
                     "each row needs one gradient");
          return Type{{products, in.shape(2)[1]}};
        },
    .composition =
        [](const Operands& in) { return matmul(outer_products(in), in[2], {.a = true}); },
});

const Op& kLayer = Ops::add({
    .name = "cin_layer",
    .signature = "rrr",
    .type = layer_type,
    .gradient =
        [](Value result, Value incoming, size_t input) {
          Graph& graph = result.graph();
          const Value fields = result.input(0);
          const Value maps = result.input(1);
          if (input == 2) return graph.add(kLayerWeightGradient, {fields, maps, incoming});
          const Value both =
              graph.add(kLayerInputGradients, {fields, maps, result.input(2), incoming});
          return input == 0 ? slice(both, 1, 0, fields.size(1))
                            : slice(both, 1, fields.size(1), both.size(1));
        },
    .composition = [](const Operands& in) { return matmul(outer_products(in), in[2]); },
});

const Op& kCin = Ops::add({
    .name = "cin",
    .signature = "rrr+",
    .type =
        [](const Operands& in) {
          in.require(in.shape(0).size() == 3 && in.shape(0)[0] == batch_dim(),
                     "the fields must be [batch, F, D]");
          int64_t maps = in[0].size(1);
          int64_t all_maps = 0;
          for (const Value& weight : in.inputs.subspan(2)) {
            in.require(weight.shape().size() == 2 && weight.shape()[0] == Dim(in[0].size(1) * maps),
                       "each weight needs a row per field and map of the layer before");
            maps = weight.size(1);
            all_maps += maps;
          }
          in.require(in.shape(1) == Shape{all_maps, 1}, "the readout needs a row per map");
          return Type{{batch_dim(), 1}};
        },
    .composition =
        [](const Operands& in) {
          return matmul(cin_maps(in[0], in.inputs.subspan(2), in.attributes.flag("relu")), in[1]);
        },
});

}  // namespace

Value cin_layer(Value fields, Value maps, Value weight) {
  return fields.graph().add(kLayer, {fields, maps, weight});
}

Value cin(Value fields, Value readout, const std::vector<Value>& layer_weights, bool with_relu) {
  std::vector<Value> inputs{fields, readout};
  inputs.insert(inputs.end(), layer_weights.begin(), layer_weights.end());
  return fields.graph().add(kCin, inputs, {{"relu", int64_t{with_relu}}});
}

Value cin_maps(Value fields, std::span<const Value> layer_weights, bool with_relu) {
  const Value first = by_coordinate(fields);
  Value maps = first;
  std::vector<Value> pooled;
  for (const Value& weight : layer_weights) {
    maps = cin_layer(first, maps, weight);
    if (with_relu) maps = relu(maps);
    const Value by_example = reshape(maps, {batch_dim(), fields.size(2), maps.size(1)});
    pooled.push_back(flatten_rows(sum(by_example, 1)));
  }
  return concat(pooled, 1);
}

Value by_coordinate(Value fields) {
  return reshape(swap_axes(fields, 1), {batch_dim(fields.size(2)), fields.size(1)});
}

}  // namespace scull::ops
