#pragma once

#include <string>

#include "scull/graph/ops/recurrent.h"

namespace scull::nn {

/// A GRU's state after each position of `x`: [batch, length, width]. `x` and `mask` are as in
/// graph/ops/sequence.h. `name.input` and `name.state` each have a weight and a bias, which start
/// as PyTorch's do.
Value gru(const std::string& name, Value x, Value mask, int64_t width,
          ops::GruVariant variant = ops::GruVariant::kResetAfter);

/// The same for tokens (graph/ops/tokens.h), which costs nothing for padding.
Value token_gru(const std::string& name, Value tokens, Value mask, int64_t width,
                ops::GruVariant variant = ops::GruVariant::kResetAfter);

}  // namespace scull::nn
