#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::dcn_v2_model {
namespace {

constexpr std::string_view kLayers = "hyper_parameters.cross_num";
constexpr std::string_view kStacked = "hyper_parameters.is_Stacked";
constexpr std::string_view kMixture = "hyper_parameters.use_low_rank_mixture";
constexpr std::string_view kRank = "hyper_parameters.low_rank";
constexpr std::string_view kExperts = "hyper_parameters.num_experts";

/// The sum over the experts of `gate * up(tanh(middle(tanh(down(x)))))`, plus a bias. All experts
/// share one product on the way down and one on the way up.
Value mix_experts(const std::string& name, Value x, Value gates, int64_t rank) {
  const int64_t width = x.size(1);
  const int64_t experts = gates.size(1);
  const auto weight = [&](const std::string& part, const Shape& shape, int64_t side) {
    const double deviation = std::sqrt(2 / static_cast<double>((experts + side) * rank));
    return ops::parameter(
        x.graph(),
        {.name = name + part, .shape = shape, .initializer = Initializer::normal(deviation)});
  };
  const Value down = ops::tanh(ops::matmul(x, weight(".down", {width, experts * rank}, width)));
  std::vector<Value> parts;
  for (int64_t expert = 0; expert < experts; ++expert) {
    const Value own = ops::slice(down, 1, expert * rank, (expert + 1) * rank);
    const Value mixed =
        ops::tanh(ops::matmul(own, weight(fmt::format(".middle.{}", expert), {rank, rank}, rank)));
    parts.push_back(mixed * ops::slice(gates, 1, expert, expert + 1));
  }
  const Value joined = ops::concat(parts, 1);
  const Value up = ops::matmul(joined, weight(".up", {experts * rank, width}, width));
  return up + nn::bias(x.graph(), name + ".bias", width);
}

/// Each layer adds `first` times a function of the layer before.
Value cross_network(const Settings& settings, const nn::DenseStyle& style, Value first) {
  Graph& graph = first.graph();
  Value gate_weight;
  Value gate_bias;
  if (settings.flag(kMixture)) {
    const int64_t experts = settings.integer(kExperts);
    gate_weight = nn::dense_weight(graph, "cross.gate.weight", first.size(1), experts, style);
    gate_bias = nn::bias(graph, "cross.gate.bias", experts);
  }
  Value x = first;
  for (int64_t layer = 0; layer < settings.integer(kLayers); ++layer) {
    const std::string name = fmt::format("cross.{}", layer);
    const Value factor =
        gate_weight ? mix_experts(name, x, ops::softmax(ops::matmul(x, gate_weight) + gate_bias),
                                  settings.integer(kRank))
                    : nn::dense(name, x, x.size(1), style);
    x = first * factor + x;
  }
  return x;
}

/// PaddleRec projects the numbers to a vector each.
Value criteo_input(Ranker& ranker) {
  const Value vectors = ops::flatten_rows(ranker.id_fields());
  const Value numbers = ranker.numbers();
  return ops::concat({vectors, nn::dense("numbers", numbers, numbers.size(1) * ranker.width(),
                                         nn::kXavierUniform)},
                     1);
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.padding_id = 0});
  const bool is_criteo = ranker.features() == nullptr;
  const Value first = is_criteo ? criteo_input(ranker) : ranker.flat();
  const Value crossed = cross_network(settings, ranker.dense_style(nn::kXavierUniform), first);

  nn::HiddenStyle style = ranker.hidden_style({.penalty = {.l2 = 1e-7}});
  if (is_criteo && !settings.has(kDropout)) style.dropout = 0.5;
  const bool is_stacked = settings.flag(kStacked);
  const Value deep = nn::hidden_layers("mlp", is_stacked ? crossed : first,
                                       settings.integers(kHiddenSizes), style);
  const Value last = is_stacked ? deep : ops::concat({deep, crossed}, 1);
  double gain = 1;
  if (is_criteo && !is_stacked) {  // PaddleRec's count of the inputs.
    const int64_t inputs = deep.size(1) + ranker.slots().ids.size(1) * ranker.numbers().size(1);
    gain = std::sqrt(static_cast<double>(last.size(1)) / static_cast<double>(inputs));
  }
  ranker.finish(nn::dense("output", last, ranker.outputs(), ranker.dense_style({.gain = gain})));
}

const Registration<ModelDefinition> kModel{{
    .name = "dcn_v2",
    .summary = "DCN V2 (Wang et al., 2021): cross layers with a matrix each, or with a mixture of "
               "low-rank experts, below or beside a ReLU network.",
    .paddlerec =
        "Fixed: dropout is applied once per layer instead of twice, and "
        "`hyper_parameters.clip_by_norm` is read. Changed: it descends the exact cross-entropy. "
        "Kept: the reader takes ln(1 + x) of the numbers, they are projected instead of appended, "
        "all layers share the experts' gates, and id 0 reads as zeros. PaddleRec's weights import.",
    .keys = network_keys_with({
        share_key(kDropout, "",
                  "The share of each hidden layer's units that a training row drops. If not given: "
                  "0 with `data.features`, and otherwise 0.5."),
        hidden_sizes_key("[768, 768]"),
        size_key(kLayers, "2", 1, 100, "The number of cross layers."),
        flag_key(
            kStacked, "true",
            "Whether the ReLU network reads the last cross layer, instead of running beside it."),
        flag_key(
            kMixture, "true",
            "Whether a cross layer mixes low-rank experts, instead of having one full matrix."),
        size_key(kRank, "32", 1, 4096, "The rank of an expert."),
        size_key(kExperts, "4", 1, 100, "The number of experts."),
        {.name = "hyper_parameters.clip_by_norm",
         .type = Key::Type::kReal,
         .fallback = "10",
         .help = "Stands in for `optimizer.clip_by_norm` where that is not given."},
    }),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank::dcn_v2_model
