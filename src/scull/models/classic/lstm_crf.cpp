#include "scull/graph/ops/classes.h"
#include "scull/graph/ops/exponential.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/graph/ops/unrolling.h"
#include "scull/models/classic/words.h"

namespace scull::classic::lstm_crf_model {
namespace {

/// The forward algorithm has nodes for each position.
constexpr int64_t kLongestText = 512;

/// The logarithm of the sum of all paths' weights. Each position's sums are divided by their total,
/// which keeps them in range without a logarithm for each.
Value log_partition(Value logits, Value transitions, Value presence) {
  const Value chances = ops::softmax(logits);
  const Value steps = ops::exp(transitions);
  std::vector<Value> totals;
  Value arriving = ops::slice(steps, 0, 0, 1);
  for (int64_t position = 0; position < logits.size(1); ++position) {
    const Value sums = ops::at_position(chances, position) * arriving;
    totals.push_back(ops::sum(sums, 1));
    arriving = ops::matmul(sums * ops::power(totals.back(), -1), steps);
  }
  return ops::sum(ops::log(ops::concat(totals, 1)) * presence, 1);
}

void build(const Settings& settings, Model& model) {
  const Feature& target = target_of(model, Task::kTags);
  if (target.width > kLongestText) {
    fail("a text has {} words, and lstm_crf takes {}. See max_len", target.width, kLongestText);
  }
  const int64_t numbers = target.other_word() + 1;
  const auto [states, mask] = read_with_lstm(settings, model);
  const Value logits = nn::dense("output", states, numbers, nn::kXavier);
  const Value transitions =
      ops::parameter(model.graph, {.name = kTransitions, .shape = {numbers, numbers}});
  const Value padded = ops::as_sequences(logits, mask);
  model.graph.set_output(kEmissionsOutput, ops::flatten_rows(ops::log_softmax(padded)));

  const Value tags = ops::as_tokens(ops::unsqueeze(field_input(model, target.field()), 2), mask);
  const Value from_earlier = ops::rows_at(ops::move_tokens(tags, mask, mask, 1) + 1.0, transitions);
  const Value moves = ops::sum(from_earlier * ops::one_hot(tags, numbers), 1);
  const Value own = ops::sum_of_tokens(ops::softmax_losses(logits, tags).of_class - moves, mask);
  const Value presence = ops::token_presence(mask);
  const Value loss = own + log_partition(padded, transitions, presence);
  sequence_head(model, loss, loss, ops::relu(ops::sum(presence, 1) + -1.0) + 1.0);
}

const Registration<ModelDefinition> kModel{{
    .name = "lstm_crf",
    .summary = "[Tags](classic.md#sequences-as-labels) each word of a text, with LSTMs and a "
               "conditional random field (Huang et al., 2015).",
    .paddlerec = kNotInPaddleRec,
    .keys = lstm_keys("[128]", "true"),
    .build = build,
    .predicts_sequences = true,
}};

}  // namespace
}  // namespace scull::classic::lstm_crf_model
