#include "scull/graph/passes/fold_numbers.h"

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/passes/rewrite.h"

namespace scull {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): this file is all formulas

/// Whether it is numbers of [batch, count, 1] times a parameter of [count, width].
bool are_number_fields(Value fields) {
  if (!fields.node().is("multiply") || fields.shape().size() != 3) return false;
  const int64_t count = fields.size(1);
  return fields.input(0).shape() == Shape{batch_dim(), count, 1} &&
         fields.input(1).node().is("parameter") &&
         fields.input(1).shape() == Shape{count, fields.size(2)};
}

bool ends_with_number_fields(Value flat) {
  if (!flat.node().is("reshape") || flat.shape()[0] != batch_dim()) return false;
  const Value fields = flat.input(0);
  const size_t parts = fields.node().inputs.size();
  return fields.node().is("concat") && fields.attributes().integer("axis") == 1 && parts > 1 &&
         are_number_fields(fields.input(parts - 1));
}

double saving(Value flat) {
  const Value scaled = flat.input(0).inputs().back();
  return static_cast<double>(scaled.size(1) * (scaled.size(2) - 1)) /
         static_cast<double>(flat.size(1));
}

Value folded_product(Value fields, Value weight) {
  std::vector<Value> parts;
  const size_t last = fields.node().inputs.size() - 1;
  parts.reserve(last + 1);
  for (size_t part = 0; part < last; ++part) parts.push_back(flatten_rows(fields.input(part)));
  const Value scaled = fields.input(last);
  parts.push_back(flatten_rows(scaled.input(0)));

  const int64_t count = scaled.size(1);
  const int64_t width = scaled.size(2);
  const int64_t columns = weight.size(1);
  const int64_t others = weight.size(0) - count * width;
  const Value by_number =
      reshape(slice(weight, 0, others, weight.size(0)), {count, width, columns});
  const Value through = sum(by_number * reshape(scaled.input(1), {count, width, 1}), 1);
  return matmul(concat(parts, 1),
                concat({slice(weight, 0, 0, others), reshape(through, {count, columns})}, 0));
}

}  // namespace

Graph fold_numbers(const Graph& graph, double least_saving) {
  return rewrite(graph, [least_saving](const Operands& in) {
    const bool folds = in.op.name == "matmul" && !in.attributes.flag("transpose_a") &&
                       !in.attributes.flag("transpose_b") && in[1].node().is("parameter") &&
                       ends_with_number_fields(in[0]) && saving(in[0]) >= least_saving;
    return folds ? folded_product(in[0].input(0), in[1]) : Value();
  });
}

}  // namespace scull
