#include "scull/nn/layers.h"

#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"

namespace scull::nn {

Value dense_weight(Graph& graph, const std::string& name, int64_t inputs, int64_t outputs,
                   const DenseStyle& style) {
  const double deviation = style.gain / std::sqrt(inputs);
  return ops::parameter(graph,
                        {.name = name,
                         .shape = {inputs, outputs},
                         .initializer = style.truncated ? Initializer::truncated_normal(deviation)
                                                        : Initializer::normal(deviation),
                         .penalty = style.penalty});
}

Value bias(Graph& graph, const std::string& name, int64_t size) {
  return ops::parameter(graph, {.name = name, .kind = Weight::Kind::kBias, .shape = {size}});
}

Value dense(const std::string& name, Value x, int64_t outputs, const DenseStyle& style) {
  const Value product =
      ops::matmul(x, dense_weight(x.graph(), name + ".weight", x.size(1), outputs, style));
  return product + bias(x.graph(), name + ".bias", outputs);
}

Value mlp(const std::string& name, Value x, const std::vector<int64_t>& hidden, int64_t outputs,
          const DenseStyle& style) {
  x = ops::flatten_rows(x);
  for (size_t layer = 0; layer < hidden.size(); ++layer) {
    x = ops::relu(dense(fmt::format("{}.{}", name, layer), x, hidden[layer], style));
  }
  return dense(fmt::format("{}.{}", name, hidden.size()), x, outputs, style);
}

Value embedding(Weight table, Value ids) {
  table.kind = Weight::Kind::kTable;
  ids.graph().declare(table);
  return ops::lookup(table.name, ids);
}

Value factorization_machine(Value fields) {
  const Value total = ops::sum(fields, 1);
  const Value all_pairs = ops::sum_per_row(total * total);
  const Value with_themselves = ops::sum_per_row(fields * fields);
  return 0.5 * (all_pairs - with_themselves);
}

void binary_head(Value logit, Value label, double epsilon) {
  Graph& graph = logit.graph();
  graph.set_output("score", ops::sigmoid(logit));
  const Value loss = ops::logistic_loss(logit, label);
  graph.set_output("loss", loss);
  // -ln(exp(-loss) + epsilon), in a form that holds for any logit.
  const double cap = -std::log(epsilon);
  graph.set_output("objective",
                   epsilon == 0 ? loss : -1.0 * ops::softplus(-1.0 * loss + cap) + cap);
}

}  // namespace scull::nn
