#include "scull/nn/heads.h"

#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"

namespace scull::nn {
namespace {

void multiclass_head(Value logits, Value label) {
  Graph& graph = logits.graph();
  graph.set_output("score", ops::softmax(logits));
  const Value chosen = ops::one_hot(label, logits.size(1));
  const Value loss = -1.0 * ops::sum_per_row(chosen * ops::log_softmax(logits));
  graph.set_output("loss", loss);
  graph.set_output("objective", loss);
}

void regression_head(const Label& task, Value prediction, Value label) {
  Graph& graph = prediction.graph();
  const double deviation = task.deviation > 0 ? task.deviation : 1;
  graph.set_output("score", deviation * prediction + task.mean);
  const Value error = prediction - (1 / deviation) * (label + -task.mean);
  const Value in_units = deviation * error;
  graph.set_output("loss", in_units * in_units);
  graph.set_output("objective", error * error);
}

void multitask_head(const std::vector<Label>& tasks, Value results, Value labels) {
  Graph& graph = results.graph();
  std::vector<Value> scores;
  std::vector<Value> losses;
  Value objective;
  for (int64_t column = 0; column < std::ssize(tasks); ++column) {
    const Label& task = tasks[column];
    const Value label = ops::slice(labels, 1, column, column + 1);
    const Value is_known = label + -0.5 * kUnknownLabel;
    head(task, ops::slice(results, 1, column, column + 1),
         ops::keep_where_positive(label, is_known), {});
    scores.push_back(graph.output_value("score"));
    losses.push_back(ops::keep_where_positive(graph.output_value("objective"), is_known));
    const Value term = task.loss_weight == 1 ? losses.back() : task.loss_weight * losses.back();
    objective = objective ? objective + term : term;
  }
  graph.set_output("score", ops::concat(scores, 1));
  graph.set_output("loss", ops::concat(losses, 1));
  graph.set_output("objective", objective);
}

}  // namespace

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

void head(const Label& task, Value result, Value label, Value weight) {
  if (task.task == Task::kMulticlass) {
    multiclass_head(result, label);
  } else if (task.task == Task::kMultitask) {
    multitask_head(task.tasks, result, label);
  } else if (task.task == Task::kRegression) {
    regression_head(task, result, label);
  } else if (task.negative_sampling < 1) {
    // Keeping a share r of the negatives divided the odds by r.
    binary_head(ops::shift_in_scoring(result, std::log(task.negative_sampling)), label);
  } else {
    binary_head(result, label);
  }
  Graph& graph = result.graph();
  if (weight) graph.set_output("objective", graph.output_value("objective") * weight);
}

}  // namespace scull::nn
