#include <algorithm>
#include <cmath>

#include "scull/base/text.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::finalmlp_model {
namespace {

constexpr std::string_view kSecondSizes = "hyper_parameters.second_fc_sizes";
constexpr std::string_view kGateSizes = "hyper_parameters.gate_sizes";
constexpr std::string_view kFirstContext = "hyper_parameters.first_gate_features";
constexpr std::string_view kSecondContext = "hyper_parameters.second_gate_features";
constexpr std::string_view kHeads = "hyper_parameters.head_num";

/// The vectors of the features or id slots that `key` names, from tables of the gate's own.
Value context_of(const Settings& settings, std::string_view key, const std::string& gate,
                 Ranker& ranker, const Schema& schema) {
  std::vector<Feature> features;
  std::vector<int64_t> slots;
  for (const std::string& name : settings.texts(key)) {
    if (schema.features) {
      const auto found = std::ranges::find(schema.features->features, name, &Feature::name);
      if (found == schema.features->features.end()) {
        fail("{} names {}, which is not in data.features", settings.where(key), quote(name));
      }
      features.push_back(*found);
    } else if (const int64_t slot = parse_integer(name).value_or(0);
               slot >= 1 && slot <= ranker.slots().ids.size(1)) {
      slots.push_back(slot - 1);
    } else {
      fail("{} names {}, and the id slots are 1 to {}", settings.where(key), quote(name),
           ranker.slots().ids.size(1));
    }
  }
  if (schema.features) return ranker.features()->flat(gate, features);
  const Value all = nn::embedding({.name = "ids." + gate,
                                   .shape = {settings.integer(kRows), ranker.width()},
                                   .initializer = ranker.small()},
                                  ranker.slots().ids);
  return ops::take(all, 1, slots);
}

/// The sum over the heads of `<x_h W_h, y_h>`, where head h has the h-th part of `x` and of `y`.
Value bilinear(Value x, Value y, int64_t heads, int64_t outputs) {
  const auto part = [heads](Value whole, int64_t head) {
    return ops::slice(whole, 1, head * whole.size(1) / heads, (head + 1) * whole.size(1) / heads);
  };
  const int64_t terms = x.size(1) * y.size(1) / heads;
  const Initializer xavier =
      Initializer::normal(std::sqrt(2 / static_cast<double>(terms + outputs)));
  Value total;
  for (int64_t head = 0; head < heads; ++head) {
    const Value left = part(x, head);
    const Value right = part(y, head);
    const Value weight =
        ops::parameter(x.graph(), {.name = fmt::format("fusion.{}.weight", head),
                                   .shape = {left.size(1), outputs * right.size(1)},
                                   .initializer = xavier});
    const Value mapped =
        ops::reshape(ops::matmul(left, weight), {batch_dim(), outputs, right.size(1)});
    const Value dots = ops::sum(mapped * ops::reshape(right, {batch_dim(), 1, right.size(1)}), 2);
    total = total ? total + dots : dots;
  }
  return ops::flatten_rows(total);
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(settings, model);
  const Value flat = ranker.flat();
  const auto stream = [&](const std::string& name, std::string_view sizes, std::string_view key) {
    const std::string gate = name + "_gate";
    const Value logits = settings.texts(key).empty()
                             ? nn::bias(model.graph, gate + ".bias", flat.size(1))
                             : nn::mlp(gate, context_of(settings, key, gate, ranker, model.schema),
                                       settings.integers(kGateSizes), flat.size(1), {nn::kXavier});
    return nn::hidden_layers(name, flat * (2.0 * ops::sigmoid(logits)), settings.integers(sizes),
                             ranker.hidden_style(nn::kXavier));
  };
  const Value first = stream("first", kHiddenSizes, kFirstContext);
  const Value second = stream("second", kSecondSizes, kSecondContext);
  const int64_t heads = std::min({settings.integer(kHeads), first.size(1), second.size(1)});
  const Value of_first = nn::dense("fusion.first", first, ranker.outputs(), nn::kXavier);
  const Value linear = of_first + nn::dense("fusion.second", second, ranker.outputs(), nn::kXavier);
  ranker.finish(linear + bilinear(first, second, heads, ranker.outputs()));
}

const Registration<ModelDefinition> kModel{{
    .name = "finalmlp",
    .summary = "FinalMLP (Mao et al., 2023): two ReLU networks, each behind a gate that scales its "
               "inputs, joined by a bilinear form with several heads.",
    .paddlerec = "PaddleRec does not have it, so no weights import. Without `data.features` it "
                 "reads Criteo's slots, as `dnn` does.",
    .keys = network_keys_with({
        layer_sizes_key(kHiddenSizes, "[400]", "The widths of the first network's layers."),
        layer_sizes_key(kSecondSizes, "[100]", "The same, for the second."),
        {.name = kFirstContext,
         .type = Key::Type::kTexts,
         .fallback = "[]",
         .help = "The features, or the numbers of the id slots, that the first network's gate "
                 "reads, from tables of its own. Without any, the gate is one learnt vector."},
        {.name = kSecondContext,
         .type = Key::Type::kTexts,
         .fallback = "[]",
         .help = "The same, for the second."},
        layer_sizes_key(kGateSizes, "[400]",
                        "The widths of the hidden layers of a gate that reads features."),
        size_key(kHeads, "5", 1, 1000,
                 "The heads of the bilinear form, as far as both networks have that many outputs."),
    }),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank::finalmlp_model
