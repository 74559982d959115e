#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/graph/graph.h"
#include "scull/graph/ops/batch_norm.h"

/// Layers that models share. Each declares its weights, under `name`, in the graph of its input.
namespace scull::nn {

enum class Draw : uint8_t {
  kNormal,           // N(1 / sqrt(inputs)).
  kTruncatedNormal,  // The same, redrawn beyond two deviations.
  kXavierNormal,     // N(sqrt(2 / (inputs + outputs))).
  kXavierUniform,    // U(sqrt(6 / (inputs + outputs))).
  kTruncatedUnit,    // N(1), redrawn beyond two deviations, whatever the layer's size.
};

/// A dense layer's weights are `gain` times the `draw`.
struct DenseStyle {
  double gain = 1;
  Draw draw = Draw::kNormal;
  Penalty penalty;
  Initializer bias;

  /// Of a weight of [inputs, outputs].
  Initializer initializer(int64_t inputs, int64_t outputs) const;
};

inline constexpr DenseStyle kXavier{.draw = Draw::kXavierNormal};
inline constexpr DenseStyle kXavierUniform{.draw = Draw::kXavierUniform};

enum class Activation : uint8_t { kNone, kRelu, kTanh, kSigmoid, kSoftplus, kSwish, kLeakyRelu };

/// As configs spell them, in the order of the enumeration, for a key's `choices`.
inline constexpr std::string_view kActivationNames =
    "none relu tanh sigmoid softplus swish leaky_relu";

/// The name must be one of those.
Activation activation_named(std::string_view name);
Value activate(Value x, Activation activation);
Value leaky_relu(Value x, double leak);

/// `x` itself for a rate of 0. The name tells layers' draws apart.
Value dropout(const std::string& name, Value x, double rate);

/// A hidden layer is a dense layer, batch norm if asked, the activation, and dropout.
struct HiddenStyle {
  DenseStyle dense;
  double dropout = 0;
  std::optional<ops::BatchNorm> batch_norm;
  /// Puts batch norm last. Otherwise the dense layer has no bias, which it would cancel.
  bool normalizes_last = false;
  Activation activation = Activation::kRelu;
};

/// A weight of [inputs, outputs] in that style.
Value dense_weight(Graph& graph, const std::string& name, int64_t inputs, int64_t outputs,
                   const DenseStyle& style);

/// A vector that is never penalised; of zeros, unless told otherwise.
Value bias(Graph& graph, const std::string& name, int64_t size = 1, Initializer initializer = {});

/// `x * name.weight`: [n, inputs] to [n, outputs].
Value project(const std::string& name, Value x, int64_t outputs, const DenseStyle& style = {});

/// `x * name.weight + name.bias`.
Value dense(const std::string& name, Value x, int64_t outputs, const DenseStyle& style = {});

/// With the weights `name.scale` and `name.shift`, and the states `name.mean` and `name.variance`.
Value batch_norm(const std::string& name, Value x, const ops::BatchNorm& options = {});

/// Normalises each row of [n, width], and then applies `name.scale` and `name.shift`.
Value layer_norm(const std::string& name, Value x, double epsilon);

Value hidden_layer(const std::string& name, Value x, int64_t width, const HiddenStyle& style);

/// Hidden layers `name.0`, `name.1`, ... of the given widths. `x` is flattened first.
Value hidden_layers(const std::string& name, Value x, const std::vector<int64_t>& widths,
                    const HiddenStyle& style);

/// `hidden_layers`, and then a dense layer with the next number.
Value mlp(const std::string& name, Value x, const std::vector<int64_t>& hidden, int64_t outputs,
          const HiddenStyle& style);

/// Declares a table and looks up `ids`: [batch, n] to [batch, n, width].
Value embedding(Weight table, Value ids);

/// From [batch, n, width] to [batch, outputs]. One output is the sum of everything. Several would
/// then be equal, so the sums over n are mixed by `name.weight`.
Value read_out(const std::string& name, Value terms, int64_t outputs);

/// The sum over all pairs of fields of their element-wise product: [batch, fields, width] to
/// [batch, 1, width].
Value bi_interaction(Value fields);

/// The sum over all pairs of fields of their dot product: [batch, fields, width] to
/// [batch, outputs], as `read_out` does it.
Value factorization_machine(Value fields, int64_t outputs = 1);

}  // namespace scull::nn
