#pragma once

#include "scull/onnx/translator.h"

/// The folded CIN in the form that runtimes are quickest at. Each gives an empty term for a node of
/// another pattern.
namespace scull::onnx {

/// For a `matmul` of `pair_products` and a weight.
Term product_of_pairs(Translator& onnx, Value matmul);

/// For the `sum` over each row of a `cubic`.
Term sum_of_cubic(Translator& onnx, Value sum);

}  // namespace scull::onnx
