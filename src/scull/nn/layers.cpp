#include "scull/nn/layers.h"

#include <algorithm>
#include <cmath>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/graph/ops/dropout.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"

namespace scull::nn {

Initializer DenseStyle::initializer(int64_t inputs, int64_t outputs) const {
  const auto both = static_cast<double>(inputs + outputs);
  switch (draw) {
    case Draw::kTruncatedNormal:
      return Initializer::truncated_normal(gain / std::sqrt(inputs));
    case Draw::kXavierNormal:
      return Initializer::normal(gain * std::sqrt(2 / both));
    case Draw::kXavierUniform:
      return Initializer::uniform(gain * std::sqrt(6 / both));
    case Draw::kTruncatedUnit:
      return Initializer::truncated_normal(gain);
    default:
      return Initializer::normal(gain / std::sqrt(inputs));
  }
}

Activation activation_named(std::string_view name) {
  const std::vector<std::string_view> names = split(kActivationNames, ' ');
  const auto found = std::ranges::find(names, name);
  SCULL_ASSERT(found != names.end());
  return static_cast<Activation>(found - names.begin());
}

Value activate(Value x, Activation activation) {
  constexpr double kLeak = 0.02;  // Paddle 1.8's default.
  switch (activation) {
    case Activation::kRelu:
      return ops::relu(x);
    case Activation::kTanh:
      return ops::tanh(x);
    case Activation::kSigmoid:
      return ops::sigmoid(x);
    case Activation::kSoftplus:
      return ops::softplus(x);
    case Activation::kSwish:
      return x * ops::sigmoid(x);
    case Activation::kLeakyRelu:
      return leaky_relu(x, kLeak);
    default:
      return x;
  }
}

Value leaky_relu(Value x, double leak) {
  const Value positive = (1 - leak) * ops::relu(x);
  return positive + leak * x;
}

Value dropout(const std::string& name, Value x, double rate) {
  return rate == 0 ? x : ops::dropout(x, rate, xxh32(name));
}

Value dense_weight(Graph& graph, const std::string& name, int64_t inputs, int64_t outputs,
                   const DenseStyle& style) {
  return ops::parameter(graph, {.name = name,
                                .shape = {inputs, outputs},
                                .initializer = style.initializer(inputs, outputs),
                                .penalty = style.penalty});
}

Value bias(Graph& graph, const std::string& name, int64_t size, Initializer initializer) {
  return ops::parameter(
      graph,
      {.name = name, .kind = Weight::Kind::kBias, .shape = {size}, .initializer = initializer});
}

Value project(const std::string& name, Value x, int64_t outputs, const DenseStyle& style) {
  return ops::matmul(x, dense_weight(x.graph(), name + ".weight", x.size(1), outputs, style));
}

Value dense(const std::string& name, Value x, int64_t outputs, const DenseStyle& style) {
  const Value product = project(name, x, outputs, style);
  return product + bias(x.graph(), name + ".bias", outputs, style.bias);
}

Value batch_norm(const std::string& name, Value x, const ops::BatchNorm& options) {
  const auto state = [&](const char* suffix, double first) {
    return ops::parameter(x.graph(), {.name = name + suffix,
                                      .kind = Weight::Kind::kState,
                                      .shape = {x.size(1)},
                                      .initializer = Initializer::constant(first)});
  };
  const Value scale = bias(x.graph(), name + ".scale", x.size(1), Initializer::constant(1));
  const Value shift = bias(x.graph(), name + ".shift", x.size(1));
  const Value mean = state(".mean", 0);
  return ops::batch_norm(x, scale, shift, mean, state(".variance", 1), options);
}

Value layer_norm(const std::string& name, Value x, double epsilon) {
  const double share = 1 / static_cast<double>(x.size(1));
  const Value centred = x - share * ops::sum(x, 1);
  const Value variance = share * ops::sum(centred * centred, 1);
  const Value normalized = centred * ops::power(variance + epsilon, -0.5);
  const Value scaled =
      normalized * bias(x.graph(), name + ".scale", x.size(1), Initializer::constant(1));
  return scaled + bias(x.graph(), name + ".shift", x.size(1));
}

Value hidden_layer(const std::string& name, Value x, int64_t width, const HiddenStyle& style) {
  if (style.batch_norm && !style.normalizes_last) {
    x = project(name, x, width, style.dense);
    x = activate(batch_norm(name + ".norm", x, *style.batch_norm), style.activation);
  } else {
    x = activate(dense(name, x, width, style.dense), style.activation);
    if (style.batch_norm) x = batch_norm(name + ".norm", x, *style.batch_norm);
  }
  return dropout(name, x, style.dropout);
}

Value hidden_layers(const std::string& name, Value x, const std::vector<int64_t>& widths,
                    const HiddenStyle& style) {
  x = ops::flatten_rows(x);
  for (size_t layer = 0; layer < widths.size(); ++layer) {
    x = hidden_layer(fmt::format("{}.{}", name, layer), x, widths[layer], style);
  }
  return x;
}

Value mlp(const std::string& name, Value x, const std::vector<int64_t>& hidden, int64_t outputs,
          const HiddenStyle& style) {
  return dense(fmt::format("{}.{}", name, hidden.size()), hidden_layers(name, x, hidden, style),
               outputs, style.dense);
}

Value embedding(Weight table, Value ids) {
  table.kind = Weight::Kind::kTable;
  ids.graph().declare(table);
  return ops::lookup(table.name, ids);
}

Value read_out(const std::string& name, Value terms, int64_t outputs) {
  if (outputs == 1) return ops::sum_per_row(terms);
  return project(name, ops::flatten_rows(ops::sum(terms, 1)), outputs, kXavier);
}

Value bi_interaction(Value fields) {
  const Value total = ops::sum(fields, 1);
  const Value all_pairs = total * total;
  return 0.5 * (all_pairs - ops::sum(fields * fields, 1));
}

Value factorization_machine(Value fields, int64_t outputs) {
  if (outputs > 1) return read_out("fm.readout", bi_interaction(fields), outputs);
  const Value total = ops::sum(fields, 1);
  const Value all_pairs = ops::sum_per_row(total * total);
  const Value with_themselves = ops::sum_per_row(fields * fields);
  return 0.5 * (all_pairs - with_themselves);
}

}  // namespace scull::nn
