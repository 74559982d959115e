#pragma once

#include "scull/graph/graph.h"

namespace scull {

// These broadcast as NumPy does.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);

Value operator*(double factor, Value x);
Value operator+(Value x, double offset);

namespace ops {

Value relu(Value x);
Value sigmoid(Value x);
Value tanh(Value x);
/// Meant for a few numbers per row or per layer: it is exact, and not fast.
Value power(Value x, double exponent);
/// `ln(1 + exp(x))`.
Value softplus(Value x);

/// `x` where `condition` is positive, and 0 elsewhere. The shapes must be equal.
Value keep_where_positive(Value x, Value condition);

/// 1 where `x` is positive, and 0 elsewhere.
Value is_positive(Value x);
/// Ones in the shape of `x`, which must be finite.
Value ones_like(Value x);
/// The cross-entropy of `sigmoid(logit)` against `label`, exact for any logit.
Value logistic_loss(Value logit, Value label);

/// `x` itself, with its gradient multiplied by `factor`. A factor of 0 stops the gradient.
Value scale_gradient(Value x, double factor);

/// `x + offset` in scoring, and `x` in the graph's `training_form`.
Value shift_in_scoring(Value x, double offset);

}  // namespace ops
}  // namespace scull
