#include "scull/nn/gru.h"

#include <cmath>

#include "scull/graph/ops/products.h"
#include "scull/graph/ops/sources.h"
#include "scull/nn/layers.h"

namespace scull::nn {
namespace {

/// A weight and a bias.
std::pair<Value, Value> gates_from(Graph& graph, const std::string& name, int64_t inputs,
                                   int64_t width) {
  const Initializer small = Initializer::uniform(1 / std::sqrt(static_cast<double>(width)));
  const Value weight = ops::parameter(
      graph, {.name = name + ".weight", .shape = {inputs, 3 * width}, .initializer = small});
  return {weight, bias(graph, name + ".bias", 3 * width, small)};
}

}  // namespace

Value gru(const std::string& name, Value x, Value mask, int64_t width, ops::GruVariant variant) {
  const auto [projection, shift] = gates_from(x.graph(), name + ".input", x.size(2), width);
  const Value inputs = ops::project_positions(x, projection, shift);
  const auto [weight, state_shift] = gates_from(x.graph(), name + ".state", width, width);
  return ops::gru(inputs, mask, weight, state_shift, variant);
}

Value token_gru(const std::string& name, Value tokens, Value mask, int64_t width,
                ops::GruVariant variant) {
  const auto [projection, shift] = gates_from(mask.graph(), name + ".input", tokens.size(1), width);
  const Value inputs = ops::linear(tokens, projection, shift, /*with_relu=*/false);
  const auto [weight, state_shift] = gates_from(mask.graph(), name + ".state", width, width);
  return ops::token_gru(inputs, mask, weight, state_shift, variant);
}

}  // namespace scull::nn
