#include <algorithm>
#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/models/rank/ranker.h"
#include "scull/nn/field_pairs.h"
#include "scull/nn/rate_factor.h"

namespace scull::rank::fibinet_model {
namespace {

constexpr std::string_view kReduction = "hyper_parameters.reduction_ratio";
constexpr std::string_view kBilinearType = "hyper_parameters.bilinear_type";
constexpr std::string_view kDropoutRate = "hyper_parameters.dropout_rate";
constexpr double kTableRate = 5;

/// Squeeze and excitation: each field times a weight that is worked out from all fields' means.
Value excite(Value fields, int64_t reduction) {
  const int64_t count = fields.size(1);
  const Value means = 1 / static_cast<double>(fields.size(2)) * ops::sum(fields, 2);
  const Value weights = nn::hidden_layers(
      "senet", means, {std::max<int64_t>(count / reduction, 1), count}, {.dense = nn::kXavier});
  return fields * ops::reshape(weights, {batch_dim(), count, 1});
}

/// A dense layer on the first field of each pair: [batch, pairs, width].
Value transform_first(const std::string& name, Value fields, const nn::FieldPairs& pairs,
                      std::string_view type) {
  const int64_t count = fields.size(1);
  const int64_t width = fields.size(2);
  if (type == "all") {
    const Value all =
        nn::dense(name, ops::reshape(fields, {batch_dim(count), width}), width, nn::kXavier);
    return ops::take(ops::reshape(all, fields.shape()), 1, pairs.first);
  }
  // With `interaction`, the layers of a field's pairs lie side by side. Each starts as Xavier's.
  const nn::DenseStyle style{.draw = nn::Draw::kNormal};
  std::vector<Value> parts;
  for (int64_t field = 0; field + 1 < count; ++field) {
    const int64_t layers = type == "each" ? 1 : count - field - 1;
    const Value vector = ops::flatten_rows(ops::slice(fields, 1, field, field + 1));
    const Value results =
        nn::dense(fmt::format("{}.{}", name, field), vector, layers * width, style);
    parts.push_back(ops::reshape(results, {batch_dim(), layers, width}));
  }
  const Value all = ops::concat(parts, 1);
  return type == "each" ? ops::take(all, 1, pairs.first) : all;
}

Value bilinear(const std::string& name, Value fields, std::string_view type) {
  const nn::FieldPairs pairs(fields.size(1));
  const Value first = transform_first(name, fields, pairs, type);
  return ops::flatten_rows(first * ops::take(fields, 1, pairs.second));
}

void build(const Settings& settings, Model& model) {
  const double bound = std::sqrt(3 / static_cast<double>(settings.integer(kWidth)));
  Ranker ranker(settings, model, {.table = Initializer::uniform(bound / kTableRate)});
  FeatureInputs* features = ranker.features();
  const Value fields = features != nullptr ? features->fields()
                                           : nn::with_rate_factor(ranker.id_fields(), kTableRate);
  std::vector<Value> parts;
  if (fields.size(1) == 1) {  // There are no pairs.
    parts.push_back(ops::flatten_rows(fields));
  } else {
    const std::string& type = settings.text(kBilinearType);
    parts.push_back(
        bilinear("bilinear.excited", excite(fields, settings.integer(kReduction)), type));
    parts.push_back(bilinear("bilinear.plain", fields, type));
  }
  parts.push_back(ranker.numbers());
  nn::HiddenStyle style = ranker.hidden_style(nn::kXavier);
  if (!settings.has(kDropout)) style.dropout = settings.real(kDropoutRate);
  ranker.finish(nn::mlp("mlp", side_by_side(parts), settings.integers(kHiddenSizes),
                        ranker.outputs(), style));
}

const Registration<ModelDefinition> kModel{{
    .name = "fibinet",
    .summary =
        "FiBiNET (Huang et al., 2019): a ReLU network over the numbers and the bilinear products "
        "of all pairs of fields, both as they are and weighted by squeeze and excitation.",
    .paddlerec = "PaddleRec has it only in 1.8. Fixed: `bilinear_type: all` has one matrix, and a "
                 "matrix for each pair is `interaction`; dropout is off in scoring; and the stock "
                 "config's `dense_var` is read from `dense_feature`. Changed: it descends the "
                 "exact cross-entropy. Kept: no linear term, and a table that learns at five times "
                 "the rate. PaddleRec's weights do not import.",
    .keys = network_keys_with({
        choice_key(kBilinearType, "all", "all each interaction",
                   "Whether the bilinear products have one matrix, one for each field, or one for "
                   "each pair."),
        size_key(kReduction, "3", 1, 2000, "The fields for each hidden unit of the excitation."),
        hidden_sizes_key("[400, 400, 400]"),
        share_key(kDropoutRate, "0.5", dropout_key().help),
        share_key(kDropout, "", "If given, it takes the place of `dropout_rate`."),
    }),
    .build = build,
    .form_18 = {.auc_batches = 20},
}};

}  // namespace
}  // namespace scull::rank::fibinet_model
