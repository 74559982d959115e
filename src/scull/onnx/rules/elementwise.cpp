#include "scull/graph/ops/elementwise.h"

#include <numeric>

#include "scull/graph/ops/products.h"
#include "scull/onnx/translator.h"

namespace scull::onnx::elementwise_rules {
namespace {

/// The operator of ONNX that does the same to the same inputs.
Term same_as(const std::string& op, Translator& onnx, Value node) {
  return onnx.op(op, onnx.operands(node));
}

Term with_number(const std::string& op, std::string_view attribute, Translator& onnx, Value node) {
  return onnx.op(op, {onnx(node.input(0)), onnx.real(node.attributes().real(attribute))});
}

Term scale(Translator& onnx, Value node) {
  if (node.attributes().real("factor") == 1) return onnx(node.input(0));
  return with_number("Mul", "factor", onnx, node);
}

Term power(Translator& onnx, Value node) {
  const double exponent = node.attributes().real("exponent");
  if (exponent == 0.5) return same_as("Sqrt", onnx, node);
  if (exponent == -0.5) return onnx.op("Reciprocal", {same_as("Sqrt", onnx, node)});
  return with_number("Pow", "exponent", onnx, node);
}

Term keep_where_positive(Translator& onnx, Value node) {
  Value condition = node.input(1);
  if (condition.node().is("broadcast")) condition = condition.input(0);  // `Where` does that.
  return onnx.op("Where", {onnx.is_positive(onnx(condition)), onnx(node.input(0)), onnx.real(0)});
}

Term logistic_loss(Translator& onnx, Value node) {
  return onnx(ops::softplus(node.input(0)) - node.input(0) * node.input(1));
}

/// Over the last axis, the only one for which all opsets mean the same.
Term over_last_axis(const std::string& op, Translator& onnx, Value node) {
  return onnx.op(op, {onnx(node.input(0))}, {{"axis", std::ssize(node.shape()) - 1}});
}

Term one_hot(Translator& onnx, Value node) {
  std::vector<float> positions(node.size(1));
  std::iota(positions.begin(), positions.end(), 0.0F);
  return onnx.cast(onnx.op("Equal", {onnx(node.input(0)), onnx.reals(positions)}),
                   DataType::kFloat);
}

/// A batch norm straight after a dense layer goes into that layer's weights.
Term scale_columns(Translator& onnx, Value node) {
  if (node.node().inputs.size() != 3) return {};
  Value shift = node.input(0);
  Value x = node.input(1);
  const Value factor = node.input(2);
  if (!onnx.is_constant(shift) || !onnx.is_constant(factor)) return {};
  if (x.node().is("add") && onnx.is_constant(x.input(1)) && x.input(0).shape() == x.shape()) {
    shift = x.input(1) * factor + shift;
    x = x.input(0);
  }
  if (!x.node().is("matmul") || x.attributes().flag("transpose_a") ||
      x.attributes().flag("transpose_b") || !onnx.is_constant(x.input(1))) {
    return {};
  }
  return onnx(ops::matmul(x.input(0), x.input(1) * factor) + shift);
}

const Registration<Rule> kRules{
    {"add", [](Translator& onnx, Value node) { return same_as("Add", onnx, node); }},
    {"subtract", [](Translator& onnx, Value node) { return same_as("Sub", onnx, node); }},
    {"multiply", [](Translator& onnx, Value node) { return same_as("Mul", onnx, node); }},
    {"relu", [](Translator& onnx, Value node) { return same_as("Relu", onnx, node); }},
    {"sigmoid", [](Translator& onnx, Value node) { return same_as("Sigmoid", onnx, node); }},
    {"tanh", [](Translator& onnx, Value node) { return same_as("Tanh", onnx, node); }},
    {"softplus", [](Translator& onnx, Value node) { return same_as("Softplus", onnx, node); }},
    {"exp", [](Translator& onnx, Value node) { return same_as("Exp", onnx, node); }},
    {"log", [](Translator& onnx, Value node) { return same_as("Log", onnx, node); }},
    {"shift", [](Translator& onnx, Value x) { return with_number("Add", "offset", onnx, x); }},
    {"softmax", [](Translator& onnx, Value x) { return over_last_axis("Softmax", onnx, x); }},
    {"log_softmax",
     [](Translator& onnx, Value x) { return over_last_axis("LogSoftmax", onnx, x); }},
    {"scale", scale},
    {"power", power},
    {"keep_where_positive", keep_where_positive},
    {"logistic_loss", logistic_loss},
    {"one_hot", one_hot},
    {"scale_columns", scale_columns},
};

}  // namespace
}  // namespace scull::onnx::elementwise_rules
