#include "graph/operator_cases.h"

#include "scull/graph/ops/batch_norm.h"
#include "scull/graph/ops/cin.h"
#include "scull/graph/ops/classes.h"
#include "scull/graph/ops/cubic.h"
#include "scull/graph/ops/drawn_rows.h"
#include "scull/graph/ops/dropout.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/exponential.h"
#include "scull/graph/ops/image.h"
#include "scull/graph/ops/in_batch.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/lstm.h"
#include "scull/graph/ops/pairs.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/recurrent.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/rivals.h"
#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/tokens.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/graph/passes/gradient.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

using In = const std::vector<Value>&;
using namespace ops;  // NOLINT(google-build-using-namespace)

Type fixed(const std::vector<int64_t>& dims) { return {Shape(dims.begin(), dims.end())}; }

Type rows(const std::vector<int64_t>& dims, int64_t per_example = 1) {
  Type type = fixed(dims);
  type.shape.insert(type.shape.begin(), batch_dim(per_example));
  return type;
}

Type index(int64_t per_example) { return {{batch_dim(), per_example}, Element::kIndex}; }
Dim unique() { return {1, "unique"}; }

/// The last operand is the keys' mask.
Value attend(In x, bool is_causal) {
  const Value keys = x.back();
  const Value scores = token_dots(as_tokens(x[0], x[3]), as_tokens(x[1], keys), x[3], keys, 2);
  return mix_tokens(softmax_of_keys(scores, x[3], keys, is_causal), as_tokens(x[2], keys), x[3],
                    keys);
}

// Widths such as 1, 9, 17 and 37 fall below, between and above the sizes of vectors.
std::vector<OperatorCase> all_cases() {
  return {
      {"add", {rows({17}), rows({17})}, [](In x) { return x[0] + x[1]; }},
      {"add_bias", {rows({37}), fixed({37})}, [](In x) { return x[0] + x[1]; }},
      {"add_scalar", {rows({1}), fixed({1})}, [](In x) { return x[0] + x[1]; }},
      {"add_weights", {fixed({5, 37}), fixed({5, 1})}, [](In x) { return x[0] + x[1]; }},
      {"subtract", {rows({1}), rows({9})}, [](In x) { return x[0] - x[1]; }},
      {"multiply_outer", {rows({5, 1}), fixed({5, 9})}, [](In x) { return x[0] * x[1]; }},
      {"multiply_itself", {rows({3, 7})}, [](In x) { return x[0] * x[0]; }},
      {"multiply_scalars", {fixed({1}), fixed({1})}, [](In x) { return x[0] * x[1]; }},
      {"multiply_five_axes",
       {rows({1, 3, 1, 2}), fixed({2, 1, 4, 1})},
       [](In x) { return x[0] * x[1]; }},
      {"scale_and_shift", {rows({17})}, [](In x) { return -2.5 * x[0] + 0.75; }},
      {"scale_gradient",
       {rows({9})},
       [](In x) { return scale_gradient(x[0], 3) * scale_gradient(x[0], 0); },
       false},
      {"relu", {rows({37})}, [](In x) { return relu(x[0]); }},
      {"keep_where_positive",
       {rows({17}), rows({17})},
       [](In x) { return keep_where_positive(x[0], x[1]); }},
      {"sigmoid", {rows({17})}, [](In x) { return sigmoid(4.0 * x[0]); }},
      {"softplus", {rows({9})}, [](In x) { return softplus(20.0 * x[0]); }},
      {"unsqueeze", {rows({2, 3})}, [](In x) { return unsqueeze(x[0], 2); }},
      {"squeeze", {rows({1, 3})}, [](In x) { return squeeze(x[0], 1); }},
      {"exp", {rows({9})}, [](In x) { return ops::exp(x[0]); }},
      {"log", {rows({9})}, [](In x) { return ops::log(x[0] * x[0] + 0.1); }},
      {"logistic_loss",
       {rows({3}), rows({3})},
       [](In x) { return logistic_loss(9.0 * x[0], x[1] * x[1]); }},
      {"tanh", {rows({17})}, [](In x) { return tanh(4.0 * x[0]); }},
      {"power", {rows({9})}, [](In x) { return power(x[0] * x[0], -0.5); }},
      {"shift_in_scoring", {rows({1})}, [](In x) { return shift_in_scoring(x[0], -2); }},
      {"softmax", {rows({3, 37})}, [](In x) { return softmax(5.0 * x[0]); }},
      {"softmax_of_weights", {fixed({7, 3})}, [](In x) { return softmax(x[0] + 100.0); }},
      {"log_softmax", {rows({9})}, [](In x) { return log_softmax(90.0 * x[0]); }},
      {"one_hot", {rows({1}), rows({5})}, [](In x) { return one_hot(0.0 * x[0] + 3.0, 5) * x[1]; }},
      {"dropout", {rows({9})}, [](In x) { return dropout(2.0 * x[0], 0.5, 1); }},
      {"drop", {rows({37}, 2), index(1)}, [](In x) { return drop(x[0], x[1], 0.3, 7, false); }},
      {"drop_after_relu",
       {rows({37}), index(1)},
       [](In x) { return drop(x[0], x[1], 0.4, 4000000000, true); }},
      {"batch_norm",
       {rows({37}), fixed({37}), fixed({37}), fixed({37}), fixed({37})},
       [](In x) { return batch_norm(x[0], x[1], x[2], x[3], x[4] * x[4]); }},
      // With a small epsilon, the gradient for two rows would be nothing but rounding.
      {"normalize_by_batch",
       {rows({37}), fixed({37}), fixed({37})},
       [](In x) { return normalize_by_batch(x[0], x[1], x[2], x[2], x[2], {0.1, 0.1}).result; }},
      {"running_statistics",
       {rows({17}), fixed({17}), fixed({17})},
       [](In x) {
         const NormalizedBatch normalized = normalize_by_batch(x[0], x[1], x[1], x[1], x[2]);
         return concat({normalized.mean, normalized.variance}, 0);
       }},
      {"sum_last", {rows({3, 37})}, [](In x) { return sum(x[0], 2); }},
      {"sum_middle", {rows({5, 17})}, [](In x) { return sum(x[0], 1); }},
      {"sum_two_axes", {rows({2, 3, 9})}, [](In x) { return sum(x[0], 1, 3); }},
      {"sum_batch", {rows({37})}, [](In x) { return sum(x[0], 0); }},
      {"sum_everything", {rows({9})}, [](In x) { return sum(x[0] * x[0], 0, 2); }},
      {"sum_weights", {fixed({7, 37})}, [](In x) { return sum(x[0], 0); }},
      {"sum_then_rows_again", {rows({9})}, [](In x) { return x[0] * sum(x[0] * x[0], 0); }},
      {"broadcast", {fixed({3, 1})}, [](In x) { return broadcast(x[0], {batch_dim(), 3, 17}); }},
      {"reshape", {rows({3, 6})}, [](In x) { return reshape(x[0], {batch_dim(2), 9}); }},
      {"swap_axes", {rows({5, 9})}, [](In x) { return swap_axes(x[0], 1); }},
      {"swap_axes_of_vectors", {fixed({2, 3, 5, 9})}, [](In x) { return swap_axes(x[0], 1); }},
      {"concat", {rows({2, 9}), rows({1, 9}), rows({4, 9})}, [](In x) { return concat(x, 1); }},
      {"concat_weights", {fixed({3, 17}), fixed({2, 17})}, [](In x) { return concat(x, 0); }},
      {"slice", {rows({3, 37})}, [](In x) { return slice(x[0], 2, 5, 22); }},
      {"pad", {rows({3, 5})}, [](In x) { return pad(x[0], 1, 2, 1, 1.5); }},
      {"take", {rows({4, 9})}, [](In x) { return take(x[0], 1, {3, -1, 0, 3, 1}); }},
      {"take_scalars", {fixed({6})}, [](In x) { return take(x[0], 0, {5, 5, -1, 2, 0, 1, 2}); }},
      {"put", {fixed({5, 17})}, [](In x) { return put(x[0], 0, {3, -1, 0, 3, 6}, 7); }},
      {"gather", {{{unique(), 9}}, index(5)}, [](In x) { return gather(x[0], x[1]); }},
      {"gather_scalars", {{{unique(), 1}}, index(26)}, [](In x) { return gather(x[0], x[1]); }},
      {"scatter_add",
       {rows({3, 37}), index(3)},
       [](In x) { return scatter_add(x[0], x[1], unique()); }},
      {"scatter_add_of_two",
       {rows({3, 9}), index(3), rows({1, 9}), index(1)},
       [](In x) {
         return add_scattered(scatter_add(x[0], x[1], unique()), scatter_add(x[2], x[3], unique()));
       }},
      {"gather_twice",
       {{{unique(), 9}}, index(2), index(2)},
       [](In x) { return gather(x[0], x[1]) * gather(x[0], x[2]); }},
      {"matmul", {rows({37}, 3), fixed({37, 17})}, [](In x) { return matmul(x[0], x[1]); }},
      {"matmul_to_one", {rows({37}), fixed({37, 1})}, [](In x) { return matmul(x[0], x[1]); }},
      {"matmul_large_weight",
       {rows({50}), fixed({50, 70})},
       [](In x) { return matmul(x[0], x[1]); }},
      {"matmul_transposed_b",
       {rows({17}), fixed({37, 17})},
       [](In x) { return matmul(x[0], x[1], {.b = true}); }},
      {"matmul_over_rows",
       {rows({17}), rows({37})},
       [](In x) { return matmul(x[0], x[1], {.a = true}); }},
      {"matmul_both_transposed",
       {fixed({9, 5}), fixed({37, 9})},
       [](In x) { return matmul(x[0], x[1], {true, true}); }},
      {"batched_matmul",
       {rows({5, 9}, 2), rows({9, 17}, 2)},
       [](In x) { return batched_matmul(x[0], x[1]); }},
      {"batched_matmul_with_itself",
       {rows({7, 37})},
       [](In x) { return batched_matmul(x[0], x[0], {.b = true}); }},
      {"batched_matmul_of_weights",
       {fixed({3, 9, 1}), fixed({3, 4, 9})},
       [](In x) { return batched_matmul(x[0], x[1], {true, true}); }},
      {"linear",
       {rows({17}), fixed({17, 37}), fixed({37})},
       [](In x) { return linear(x[0], x[1], x[2], false); }},
      {"linear_of_weights",
       {fixed({3, 9}), fixed({9, 37}), fixed({37})},
       [](In x) { return linear(x[0], x[1], x[2], true); }},
      // A random mask has gaps, and now and then no token at all.
      {"sum_over_time", {rows({5, 17}), rows({5})}, [](In x) { return sum_over_time(x[0], x[1]); }},
      {"max_over_time", {rows({4, 37}), rows({4})}, [](In x) { return max_over_time(x[0], x[1]); }},
      {"convolve_and_pool",
       {rows({19, 3}), rows({19}), fixed({9, 37}), fixed({12, 5}), fixed({42})},
       [](In x) { return convolve_and_pool(x[0], x[1], {x[2], x[3]}, x[4]); }},
      {"convolve_and_pool_short",
       {rows({2, 9}), rows({2}), fixed({45, 17}), fixed({9, 1}), fixed({18})},
       [](In x) { return convolve_and_pool(0.5 * x[0], x[1], {x[2], x[3]}, x[4]); }},
      {"attention_pool",
       {rows({4, 9}), rows({4}), fixed({9, 5}), fixed({5}), fixed({5, 1})},
       [](In x) { return attention_pool(x[0], x[1], x[2], x[3], x[4]); }},
      {"cosine", {rows({17}), rows({17})}, [](In x) { return cosine(x[0], x[1]); }},
      {"unit_rows", {rows({9})}, [](In x) { return unit_rows(x[0]); }},
      {"project_positions",
       {rows({3, 9}), fixed({9, 17}), fixed({17})},
       [](In x) {
         return project_positions(x[0], x[1], x[2]) * project_positions(x[0], x[1], {});
       }},
      {"project_gathered_positions",
       {{{unique(), 19}}, index(3), fixed({19, 17}), fixed({17})},
       [](In x) { return project_positions(gather(x[0], x[1]), x[2], x[3]); }},
      {"gru",
       {rows({5, 51}), rows({5}), fixed({17, 51}), fixed({51})},
       [](In x) { return gru(x[0], x[1], 0.5 * x[2], x[3], GruVariant::kResetAfter); }},
      {"gru_resetting_before",
       {rows({5, 51}), rows({5}), fixed({17, 51}), fixed({51})},
       [](In x) { return gru(x[0], x[1], 0.5 * x[2], x[3], GruVariant::kResetBefore); }},
      {"gru_with_padding_in_every_row",
       {rows({6, 9}, 2), rows({3}, 2), fixed({3, 9}), fixed({9})},
       [](In x) { return gru(x[0], pad(x[1], 1, 0, 3), x[2], x[3], GruVariant::kResetAfter); }},
      {"layers_on_tokens",
       {rows({5, 9}), rows({5}), fixed({9, 17}), fixed({17}), rows({17})},
       [](In x) {
         const Value hidden = sigmoid(matmul(as_tokens(x[0], x[1]), x[2]) + x[3]);
         return sum_of_tokens(hidden * repeat_for_tokens(x[4], x[1]), x[1]);
       }},
      {"tokens_and_their_padding",
       {rows({5, 9}), rows({5}), fixed({9})},
       [](In x) { return sigmoid(as_tokens(x[0], x[1]) + x[2]); }},
      {"tokens_beside_padded_lines",
       {rows({5, 9}), rows({5}), rows({9}, 5)},
       [](In x) { return as_tokens(x[0], x[1]) * x[2]; }},
      {"tokens_on_strips",
       {rows({40, 110}), rows({40}), fixed({110, 3})},
       [](In x) { return as_sequences(tanh(0.1 * matmul(as_tokens(x[0], x[1]), x[2])), x[1]); }},
      {"gathered_and_dropped_tokens",
       {{{unique(), 19}}, index(4), rows({4}), index(1)},
       [](In x) { return drop(as_tokens(gather(x[0], x[1]), x[2]), x[3], 0.3, 7, false); }},
      {"softmax_of_tokens",
       {rows({19, 1}), rows({19})},
       [](In x) { return softmax_of_tokens(3.0 * as_tokens(x[0], x[1]), x[1]); }},
      {"move_tokens",
       {rows({5, 9}), rows({5}), rows({3})},
       [](In x) {
         const Value tokens = as_tokens(x[0], x[1]);
         const Value longer = pad(x[2], 1, 1, 0, 1);
         return move_tokens(tokens, x[1], longer, 1) + move_tokens(tokens, x[1], longer, -2);
       }},
      {"tokens_after",
       {rows({6, 1}), rows({6})},
       [](In x) { return as_tokens(x[0], x[1]) * tokens_after(x[1]); }},
      {"attention",
       {rows({5, 6}), rows({5, 6}), rows({5, 34}), rows({5})},
       [](In x) { return attend(x, false); }},
      {"causal_attention",
       {rows({18, 4}), rows({18, 4}), rows({18, 2}), rows({18})},
       [](In x) { return attend(x, true); }},
      {"cross_attention",
       {rows({3, 6}), rows({7, 6}), rows({7, 18}), rows({3}), rows({7})},
       [](In x) { return attend(x, false); }},
      {"token_lstm",
       {rows({5, 68}), rows({5}), fixed({17, 68})},
       [](In x) { return token_lstm(as_tokens(x[0], x[1]), x[1], 0.5 * x[2], false); }},
      {"projected_reversed_token_lstm",
       {rows({4, 5}), rows({4}), fixed({3, 12}), fixed({12}), fixed({5, 12})},
       [](In x) {
         return token_lstm(linear(as_tokens(x[0], x[1]), x[4], x[3], false), x[1], x[2], true);
       }},
      // Some of the numbers count to no row, and some to no class.
      {"rows_at",
       {rows({6}), fixed({3, 17})},
       [](In x) { return rows_at(tokens_after(x[0]), x[1]); }},
      {"softmax_losses",
       {rows({20, 18}), rows({20})},
       [](In x) {
         const auto [own, all] = softmax_losses(as_tokens(x[0], x[1]), tokens_after(x[1]));
         return sum_of_tokens(concat({own, all}, 1), x[1]);
       }},
      {"convolve_image",
       {rows({5, 4, 3}), fixed({3, 3, 3, 17})},
       [](In x) { return convolve_image(x[0], x[1], {.padding = 1}); }},
      {"convolve_image_in_strides_and_groups",
       {rows({6, 5, 8}), fixed({3, 3, 4, 6})},
       [](In x) { return convolve_image(x[0], x[1], {.stride = 2, .padding = 1}); }},
      {"convolve_image_of_many_channels",
       {rows({3, 2, 16}), fixed({2, 2, 16, 48})},
       [](In x) { return convolve_image(x[0], x[1], {.stride = 2, .padding = 1}); }},
      {"convolve_image_by_pixel",
       {rows({4, 3, 16}), fixed({1, 1, 16, 16}), fixed({1, 1, 16, 5})},
       [](In x) { return convolve_image(convolve_image(x[0], x[1]), x[2], {.stride = 2}); }},
      {"max_pool",
       {rows({6, 5, 17})},
       [](In x) { return max_pool(x[0], 3, {.stride = 2, .padding = 1}); }},
      {"max_pool_without_overlap",
       {rows({5, 4, 3})},
       [](In x) { return mean_of_pixels(max_pool(x[0], 2, {.stride = 2})); }},
      {"batch_norm_of_pixels",
       {rows({5}, 3), fixed({5}), fixed({5})},
       [](In x) { return normalize_by_batch(x[0], x[1], x[2], x[1], x[2]).result; }},
      {"token_gru",
       {rows({5, 51}), rows({5}), fixed({17, 51}), fixed({51})},
       [](In x) {
         return token_gru(as_tokens(x[0], x[1]), x[1], 0.5 * x[2], x[3], GruVariant::kResetAfter);
       }},
      {"projected_token_gru_resetting_before",
       {rows({4, 5}), rows({4}), fixed({3, 9}), fixed({9}), fixed({5, 9})},
       [](In x) {
         const Value inputs = linear(as_tokens(x[0], x[1]), x[4], x[3], false);
         return token_gru(inputs, x[1], x[2], x[3], GruVariant::kResetBefore);
       }},
      {"drawn_rows",
       {{{unique(), 9}}, index(5), index(1)},
       [](In x) {
         const Value drawn = gather(x[0], draw_index(x[0], x[1], x[2], 5));
         return drawn * drawn_rows(gather(x[0], x[1]), 5);
       }},
      // Some rows share the group 0, and softplus makes 0 of a row that has no others.
      {"log_sum_exp_of_others",
       {rows({17}), rows({17}), rows({1})},
       [](In x) { return softplus(log_sum_exp_of_others(x[0], x[1], relu(x[2]))); }},
      // Of the queries, some have no item of their own, and some have that of several numbers.
      {"log_sum_exp_of_rivals",
       {rows({17}, 2), rows({1}, 2), fixed({9, 17}), fixed({9, 1})},
       [](In x) {
         return softplus(
             log_sum_exp_of_rivals(x[0], x[1] - relu(x[1]) + relu(x[1] + -0.5), x[2], relu(x[3])));
       }},
      {"log_sum_exp_of_rivals_in_blocks",
       {rows({2}), rows({1}), fixed({270, 2}), fixed({270, 1})},
       [](In x) { return softplus(log_sum_exp_of_rivals(x[0], x[1], x[2], x[3])); }},
      {"pair_products", {rows({19}, 2)}, [](In x) { return pair_products(x[0]); }},
      {"pair_products_on_strips",
       {rows({40}, 6), fixed({820, 3}), fixed({3})},
       [](In x) { return sigmoid(0.1 * matmul(pair_products(2.0 * x[0]), x[1])) * x[2]; }},
      {"cubic", {rows({13}, 2), fixed({455})}, [](In x) { return cubic(x[0], x[1]); }},
      {"cubic_of_one", {rows({1}), fixed({1})}, [](In x) { return cubic(x[0], x[1]); }},
      {"cubic_in_blocks", {rows({3}, 5), fixed({10})}, [](In x) { return cubic(x[0], x[1]); }},
      {"cubic_of_weights",
       {rows({1}), fixed({9, 4}), fixed({20})},
       [](In x) { return x[0] * reshape(cubic(x[1], x[2]), {9}); }},
      {"cin_layer",
       {rows({5}, 2), rows({17}, 2), fixed({85, 19})},
       [](In x) { return cin_layer(x[0], x[1], x[2]); }},
      {"cin_layer_in_blocks",
       {rows({5}), rows({150}), fixed({750, 3})},
       [](In x) { return cin_layer(x[0], x[1], x[2]); }},
      {"cin",
       {rows({4, 3}), fixed({7, 1}), fixed({16, 5}), fixed({20, 2})},
       [](In x) { return cin(x[0], x[1], {x[2], x[3]}, false); }},
      {"cin_with_relu",
       {rows({4, 3}), fixed({7, 1}), fixed({16, 5}), fixed({20, 2})},
       [](In x) { return cin(x[0], x[1], {x[2], x[3]}, true); }},
  };
}

}  // namespace

const std::vector<OperatorCase>& operator_cases() {
  static const std::vector<OperatorCase> kCases = all_cases();
  return kCases;
}

Graph forward_graph(const OperatorCase& one) {
  Graph graph;
  std::vector<Value> inputs;
  inputs.reserve(one.inputs.size());
  for (const Type& type : one.inputs) {
    inputs.push_back(input(graph, "x" + std::to_string(inputs.size()), type));
  }
  const Value result = one.build(inputs);
  graph.set_output("result", result);
  graph.set_output("loss", result * input(graph, "direction", {result.shape()}));
  return graph;
}

Graph backward_graph(const Graph& forward) {
  return with_gradients(forward, "loss", real_sources(forward));
}

Extents extents_of(int64_t rows, int64_t unique) {
  return {{"batch", rows}, {"whole_batch", rows}, {"unique", unique}};
}

}  // namespace scull::test
