#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank {
namespace {

constexpr std::string_view kFields = "hyper_parameters.num_field";
constexpr std::string_view kL1 = "hyper_parameters.reg";

Value linear_of_slots(const Settings& settings, Model& model) {
  const int64_t rows = settings.integer(kRows) + 1;
  const RowInputs inputs = declare_inputs(model, feat_slot_schema(settings.integer(kFields), rows));
  const Value weights = nn::embedding({.name = "ids.linear",
                                       .shape = {rows, 1},
                                       .initializer = Initializer::truncated_normal(0.1),
                                       .penalty = {.l1 = settings.real(kL1)},
                                       .padding_id = 0},
                                      inputs.ids);
  model.sums_loss = true;
  return ops::sum_per_row(ops::flatten_rows(weights) * inputs.numbers);
}

void build(const Settings& settings, Model& model) {
  const Value linear =
      model.schema.features ? FeatureInputs(model, 1).linear() : linear_of_slots(settings, model);
  finish(settings, model, linear + nn::bias(model.graph, "bias", model.schema.score_width()));
}

const Registration<ModelDefinition> kModel{{
    .name = "logistic_regression",
    .summary = "A weight per id and per number. Without `data.features` it reads the slots "
               "`label`, `feat_idx` and `feat_value`, and descends the sum of a batch's losses "
               "instead of their mean.",
    .paddlerec =
        "Changed: it descends the exact cross-entropy. Kept: the loss is summed over the batch, "
        "and `reg` is an L1 penalty on the whole table. PaddleRec's weights fit, once renamed.",
    .keys =
        {size_key(
             kRows, "1086460", 1, 1e11,
             "The largest index. Index 0 stands for a missing value. Unused with `data.features`."),
         size_key(kFields, "39", 1, 2000,
                  "The number of indices, and of values, in a row. Likewise."),
         {.name = kL1,
          .type = Key::Type::kReal,
          .fallback = "0.001",
          .help = "The L1 penalty on the weights. With `data.features`, use `optimizer.table_l1`."},
         table_deviation_key()},
    .build = build,
}};

}  // namespace
}  // namespace scull::rank
