#pragma once

#include "scull/backend/cpu/gemm.h"

namespace scull::cpu {

/// Computes `product` without the terms that have a zero from one operand, if a sample shows enough
/// zeros for that to be faster than `multiply`. Returns whether it did.
///
/// A ReLU leaves half or more of its results and of their gradients at zero, and one-hot inputs
/// have still more. The choice depends on the operands alone, so runs repeat bit for bit.
bool multiply_if_sparse(const Product& product);

}  // namespace scull::cpu
