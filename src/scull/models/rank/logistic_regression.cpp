#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/models/model.h"
#include "scull/nn/layers.h"

namespace scull {
namespace {

constexpr std::string_view kLargestId = "hyper_parameters.sparse_feature_number";
constexpr std::string_view kFields = "hyper_parameters.num_field";
constexpr std::string_view kL1 = "hyper_parameters.reg";

void build(const Settings& settings, Model& model) {
  const int64_t rows = settings.integer(kLargestId) + 1;
  const RowInputs inputs = declare_inputs(model, feat_slot_schema(settings.integer(kFields), rows));
  const Value weights = nn::embedding({.name = "ids.linear",
                                       .shape = {rows, 1},
                                       .initializer = Initializer::truncated_normal(0.1),
                                       .penalty = {.l1 = settings.real(kL1)},
                                       .padding_id = 0},
                                      inputs.ids);
  const Value linear = ops::sum_per_row(ops::flatten_rows(weights) * inputs.numbers);
  nn::binary_head(linear + nn::bias(model.graph, "bias"), inputs.label);
  model.sums_loss = true;
}

const Registration<ModelDefinition> kModel{{
    .name = "logistic_regression",
    .summary =
        "A weight per index, times the index's value. It reads the slots `label`, `feat_idx` "
        "and `feat_value`, and descends the sum of a batch's losses instead of their mean.",
    .keys = {{.name = kLargestId,
              .type = Key::Type::kInteger,
              .fallback = "1086460",
              .least = 1,
              .most = 1e11,
              .help = "The largest index. Index 0 stands for a missing value."},
             {.name = kFields,
              .type = Key::Type::kInteger,
              .fallback = "39",
              .least = 1,
              .most = 2000,
              .help = "The number of indices, and of values, in a row."},
             {.name = kL1,
              .type = Key::Type::kReal,
              .fallback = "0.001",
              .help = "The L1 penalty on the weights."}},
    .build = build,
}};

}  // namespace
}  // namespace scull
