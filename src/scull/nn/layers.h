#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/graph/graph.h"

/// Layers that models share. Each declares its weights, under `name`, in the graph of its input.
namespace scull::nn {

/// A dense layer's weights are N(gain / sqrt(inputs)) unless `truncated`, and its biases are 0.
struct DenseStyle {
  double gain = 1;
  bool truncated = false;
  Penalty penalty;
};

/// A weight of [inputs, outputs] in that style.
Value dense_weight(Graph& graph, const std::string& name, int64_t inputs, int64_t outputs,
                   const DenseStyle& style);

/// A vector of zeros that is never penalised.
Value bias(Graph& graph, const std::string& name, int64_t size = 1);

/// `x * name.weight + name.bias`: [batch, inputs] to [batch, outputs].
Value dense(const std::string& name, Value x, int64_t outputs, const DenseStyle& style = {});

/// Dense layers `name.0`, `name.1`, ... with ReLU, of the `hidden` sizes, and then one without it.
/// `x` is flattened first.
Value mlp(const std::string& name, Value x, const std::vector<int64_t>& hidden, int64_t outputs,
          const DenseStyle& style = {});

/// Declares a table and looks up `ids`: [batch, n] to [batch, n, width].
Value embedding(Weight table, Value ids);

/// The sum over all pairs of fields of their dot product: [batch, fields, width] to [batch, 1].
Value factorization_machine(Value fields);

/// Sets a click model's outputs from its logit, which is [batch, 1]. The objective is the
/// cross-entropy; or, with an `epsilon`, `-ln(p + epsilon)`, where p is the probability given to
/// the row's label. A row that is wrong by far more than `epsilon` then has no gradient.
void binary_head(Value logit, Value label, double epsilon = 0);

}  // namespace scull::nn
