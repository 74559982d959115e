#include "scull/nn/lstm.h"

#include <cmath>

#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/lstm.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/sources.h"
#include "scull/nn/layers.h"

namespace scull::nn {
namespace {

Value lstm_layer(const std::string& name, Value tokens, Value mask, int64_t width,
                 bool is_reversed) {
  Graph& graph = mask.graph();
  const Initializer small = Initializer::uniform(1 / std::sqrt(static_cast<double>(width)));
  const auto weight = [&](const char* suffix, int64_t inputs) {
    return ops::parameter(
        graph, {.name = name + suffix, .shape = {inputs, 4 * width}, .initializer = small});
  };
  const Value projection = weight(".input.weight", tokens.size(1));
  const Value shift = bias(graph, name + ".input.bias", 4 * width, small);
  const Value inputs = ops::linear(tokens, projection, shift, /*with_relu=*/false);
  return ops::token_lstm(inputs, mask, weight(".state.weight", width), is_reversed);
}

}  // namespace

Value stacked_lstm(const std::string& name, Value tokens, Value mask,
                   const std::vector<int64_t>& widths, bool reads_both_ways, double dropout) {
  for (size_t number = 0; number < widths.size(); ++number) {
    const std::string layer = fmt::format("{}.{}", name, number);
    std::vector states{lstm_layer(layer, tokens, mask, widths[number], false)};
    if (reads_both_ways) {
      states.push_back(lstm_layer(layer + ".reversed", tokens, mask, widths[number], true));
    }
    tokens = nn::dropout(layer, ops::concat(states, 1), dropout);
  }
  return tokens;
}

}  // namespace scull::nn
