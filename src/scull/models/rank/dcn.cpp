#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank {
namespace {

constexpr std::string_view kLayers = "hyper_parameters.cross_num";
constexpr std::string_view kCrossL2 = "hyper_parameters.l2_reg_cross";

/// Each layer adds `first * <x, weight> + bias`.
Value cross_network(const Settings& settings, Ranker& ranker, Value first) {
  Graph& graph = first.graph();
  const int64_t width = first.size(1);
  const bool is_criteo = ranker.features() == nullptr;
  const Initializer xavier = Initializer::normal(std::sqrt(2 / static_cast<double>(width + 1)));
  Value x = first;
  for (int64_t layer = 0; layer < settings.integer(kLayers); ++layer) {
    const Value weight = ops::parameter(graph, {.name = fmt::format("cross.{}.weight", layer),
                                                .shape = {width, 1},
                                                .initializer = is_criteo ? ranker.small() : xavier,
                                                .penalty = {.l2 = settings.real(kCrossL2)}});
    const Value bias = nn::bias(graph, fmt::format("cross.{}.bias", layer), width,
                                is_criteo ? ranker.small() : Initializer());
    x = first * ops::matmul(x, weight) + bias + x;
  }
  return x;
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model, {.padding_id = 0});
  const Value first = ranker.flat();
  const Value deep =
      nn::hidden_layers("mlp", first, settings.integers(kHiddenSizes), ranker.hidden_style());
  const Value both = ops::concat({deep, cross_network(settings, ranker, first)}, 1);
  // PaddleRec counts a field as one input here, whatever its width.
  const double gain = std::sqrt(static_cast<double>(both.size(1)) /
                                static_cast<double>(deep.size(1) + ranker.field_count()));
  ranker.finish(nn::dense("output", both, ranker.outputs(), ranker.dense_style({.gain = gain})));
}

const Registration<ModelDefinition> kModel{{
    .name = "dcn",
    .summary = "Deep & Cross Network (Wang et al., 2017): cross layers with one weight vector "
               "each, beside a ReLU network.",
    .paddlerec =
        "Fixed: each cross layer has its own weight and bias, and `l2_reg_cross` penalises those "
        "weights, where PaddleRec penalised the activations with a factor of 1. Changed: it "
        "descends the exact cross-entropy. Kept: id 0 reads as zeros. PaddleRec's weights fit, "
        "once renamed and with the one cross pair copied to every layer.",
    .keys = network_keys_with({
        hidden_sizes_key("[512, 256, 128]"),
        size_key(kLayers, "2", 0, 100, "The number of cross layers."),
        {.name = kCrossL2,
         .type = Key::Type::kReal,
         .fallback = "0",
         .help = "The L2 penalty on the cross layers' weights."},
        {.name = "hyper_parameters.dnn_use_bn",
         .role = Key::Role::kNoEffect,
         .help = "No effect, as in PaddleRec. Use `batch_norm`."},
        {.name = "hyper_parameters.is_sparse",
         .role = Key::Role::kNoEffect,
         .help = "No effect, as in PaddleRec."},
    }),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank
