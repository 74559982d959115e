#include "scull/graph/op.h"

#include <algorithm>

#include "scull/base/text.h"

namespace scull {
namespace {

bool matches_signature(std::string_view signature, std::span<const Value> inputs) {
  std::string letters;
  for (const Value& input : inputs) letters += "rki"[static_cast<int>(input.node().type.element)];
  if (signature.ends_with('*')) {
    signature.remove_suffix(1);
    std::string repeated(signature);
    while (repeated.size() < letters.size()) repeated += signature;
    return letters == repeated;
  }
  if (!signature.ends_with('+')) return letters == signature;
  signature.remove_suffix(1);
  return letters.starts_with(signature) &&
         letters.find_first_not_of(signature.back(), signature.size()) == std::string::npos;
}

}  // namespace

void Operands::require(bool holds, std::string_view rule) const {
  if (holds) return;
  std::vector<std::string> shapes;
  shapes.reserve(inputs.size());
  for (const Value& input : inputs) shapes.push_back(to_string(input.shape()));
  fail("{}: {}; it received {}", op.name, rule,
       shapes.empty() ? "no input" : join(shapes, " and "));
}

size_t Operands::fixed_axis() const {
  const int64_t axis = attributes.integer("axis");
  require(axis >= 0 && axis < std::ssize(shape(0)) && shape(0)[axis].is_fixed(),
          "the axis must be a dimension of fixed size");
  return axis;
}

Type Operands::result_type() const {
  require(matches_signature(op.signature, inputs), "the number or kind of inputs is wrong");
  Type type = op.type(*this);
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    require(type.shape[axis].size >= 1, "the result must not be empty");
    require(axis == 0 || type.shape[axis].is_fixed(),
            "only the first dimension of the result may vary in size");
  }
  return type;
}

}  // namespace scull
