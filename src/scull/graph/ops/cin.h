#pragma once

#include <span>
#include <vector>

#include "scull/graph/graph.h"

/// The compressed interaction network of xDeepFM (Lian et al., 2018).
namespace scull::ops {

/// Fused: one layer, with a row per example and embedding coordinate. For `fields` of [n, F],
/// `maps` of [n, H] and `weight` of [F * H, H'], the result is [n, H'] with
/// `result[h] = sum over i, j of weight[i * H + j, h] * fields[i] * maps[j]`.
Value cin_layer(Value fields, Value maps, Value weight);

/// Fused: the whole network's logit, [batch, 1]. `fields` is [batch, F, D]. The maps of all layers
/// are summed over D, joined, and multiplied by `readout`, which is [sum of the layer sizes, 1].
Value cin(Value fields, Value readout, const std::vector<Value>& layer_weights, bool with_relu);

/// What `cin` multiplies by its readout, layer by layer and never folded.
Value cin_maps(Value fields, std::span<const Value> layer_weights, bool with_relu);

/// [batch, F, D] as [D*batch, F], the layout that the layers work in.
Value by_coordinate(Value fields);

}  // namespace scull::ops
