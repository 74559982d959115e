#pragma once

#include <span>
#include <string_view>

#include "scull/base/registry.h"
#include "scull/graph/graph.h"

namespace scull {

/// What a node is made from, as its shape rule and its composition see it.
struct Operands {
  const Op& op;
  Graph& graph;
  std::span<const Value> inputs;
  const Attributes& attributes;

  Value operator[](size_t index) const { return inputs[index]; }
  const Shape& shape(size_t index) const { return inputs[index].shape(); }

  /// Throws an `InputError` with the operator's name, the rule and the shapes received.
  void require(bool holds, std::string_view rule) const;
  /// The attribute "axis", which must name a dimension of input 0 that has no symbol.
  size_t fixed_axis() const;
  /// Runs the checks that all operators share, and the operator's own shape rule.
  Type result_type() const;
};

struct Op {
  std::string_view name;
  /// Saved with the name. Raise it when the operator's meaning changes.
  int version = 1;
  /// A letter per input: `r` real, `k` id, `i` index. A final `+` repeats the last letter, and a
  /// final `*` all of them.
  std::string_view signature;
  Type (*type)(const Operands&) = nullptr;
  /// The gradient of the loss with respect to one real input, given the one with respect to the
  /// result. An empty value means zero. Null for an operator that is never differentiated as such.
  Value (*gradient)(Value result, Value incoming, size_t input) = nullptr;
  /// For a fused operator: the same function from simpler ones. A back end without the kernel runs
  /// this, and without `gradient` it is what gets differentiated.
  Value (*composition)(const Operands&) = nullptr;
};

using Ops = Registry<Op>;

}  // namespace scull
