#include <cmath>

#include "scull/base/text.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/multitask/towers.h"
#include "scull/models/rank/ranker.h"
#include "scull/nn/rate_factor.h"

namespace scull::multitask::esmm_model {
namespace {

constexpr std::string_view kFirstSizes = "hyper_parameters.ctr_fc_sizes";
constexpr std::string_view kLaterSizes = "hyper_parameters.cvr_fc_sizes";
constexpr std::string_view kMaxLength = "hyper_parameters.max_len";
constexpr std::string_view kRows18 = "hyper_parameters.vocab_size";
constexpr std::string_view kWidth18 = "hyper_parameters.embed_size";

std::string slot_name(int64_t field) { return fmt::format("field_{}", field); }

/// The sum of each field's rows. A field has `max_len` ids, of which 0 reads as zeros.
Value padded_fields(const Settings& settings, Model& model) {
  const int64_t fields = settings.integer(rank::kFields);
  const int64_t length = settings.integer(kMaxLength);
  const int64_t rows = settings.integer(rank::kRows);
  const int64_t width = settings.integer(rank::kWidth);
  Schema& schema = model.schema;
  for (int64_t field = 0; field < fields; ++field) {
    schema.slots.push_back({slot_name(field), schema.fields.size(), field * length, length});
  }
  schema.fields.push_back({"ids", Field::Kind::kIds, fields * length, static_cast<uint64_t>(rows)});
  const Value vectors = nn::embedding({.name = "ids.vectors",
                                       .shape = {rows, width},
                                       .initializer = Initializer::uniform(1),
                                       .padding_id = 0},
                                      field_input(model, "ids"));
  return ops::flatten_rows(
      ops::sum(ops::reshape(vectors, {batch_dim(), fields, length, width}), 2));
}

/// The same for fields of any length.
Value listed_fields(const Settings& settings, Model& model) {
  constexpr double kTableRate = 5;
  const int64_t rows = settings.integer(kRows18);
  const int64_t width = settings.integer(kWidth18);
  model.graph.declare({.name = "ids.vectors",
                       .kind = Weight::Kind::kTable,
                       .shape = {rows, width},
                       .initializer = Initializer::uniform(
                           std::sqrt(3.0 / static_cast<double>(width)) / kTableRate),
                       .padding_id = kNoId});
  Schema& schema = model.schema;
  std::vector<Value> sums;
  for (int64_t field = 0; field < settings.integer(rank::kFields); ++field) {
    const std::string name = slot_name(field);
    schema.slots.push_back({.name = name, .field = schema.fields.size(), .is_list = true});
    schema.fields.push_back({name, Field::Kind::kIds, 1, static_cast<uint64_t>(rows)});
    sums.push_back(
        ops::flatten_rows(ops::sum(ops::lookup("ids.vectors", field_input(model, name)), 1)));
  }
  return nn::with_rate_factor(ops::concat(sums, 1), kTableRate);
}

/// The logit of `sigmoid(a) * sigmoid(b)`, which holds for any two logits.
Value logit_of_both(Value a, Value b) { return a - ops::softplus(ops::softplus(a) - b); }

void build(const Settings& settings, Model& model) {
  Value row;
  nn::DenseStyle style;
  if (model.schema.features) {
    row = FeatureInputs(model, settings.integer(rank::kWidth)).flat();
    style = nn::kXavier;
  } else {
    model.schema = multitask_slot_schema({"ctr", "ctcvr"});
    const bool is_18 = form_of(settings, model) == Form::k18;
    row = is_18 ? listed_fields(settings, model) : padded_fields(settings, model);
    if (is_18) style.bias = Initializer::constant(0.1);
  }
  std::vector<Value> logits;
  for (const Label& task : model.schema.label().parts()) {
    if (task.task != Task::kBinary) {
      fail(
          "esmm multiplies probabilities, so each label must be binary, and {} is not. Use mmoe or "
          "ple",
          quote(task.column));
    }
    const Value own = nn::mlp(fmt::format("tower.{}", logits.size()), row,
                              settings.integers(logits.empty() ? kFirstSizes : kLaterSizes), 1,
                              rank::hidden_style(settings, style));
    logits.push_back(logits.empty() ? own : logit_of_both(logits.back(), own));
  }
  rank::finish(settings, model, ops::concat(logits, 1));
}

std::vector<Key> with_tower_keys(std::string_view sizes, std::vector<Key> keys) {
  keys.push_back(
      rank::layer_sizes_key(kFirstSizes, sizes, "The widths of the first task's hidden layers."));
  keys.push_back(rank::layer_sizes_key(kLaterSizes, sizes, "The same for each later task."));
  return keys;
}

const Registration<ModelDefinition> kModel{{
    .name = "esmm",
    .summary = "Entire-space multi-task model (Ma et al., 2018), for a funnel such as click and "
               "purchase: each tower gives the chance of its step after the one before, and a "
               "task's score is the product up to it.",
    .paddlerec = "Changed: one logit for each tower, and the exact cross-entropy. Kept: only a "
                 "field's first `max_len` ids count, and id 0 reads as zeros. PaddleRec's static "
                 "and exported weights import; an eager run saves only one of the towers.",
    .keys = keys_with(with_tower_keys(
        "[256, 64]",
        {
            rank::size_key(rank::kWidth, "12", 1, 4096, "The width of an id's vector."),
            rank::size_key(
                rank::kRows, "737946", 1, 1e11,
                "The rows of the table. Every id must be below it. Unused with `data.features`."),
            rank::size_key(rank::kFields, "23", 1, 2000, "The number of fields of ids. Likewise."),
            rank::size_key(kMaxLength, "3", 1, kWidestFeature,
                           "The number of ids that a field keeps. Likewise."),
        })),
    .build = build,
    .form_18 = {.paddlerec =
                    "Changed: one logit for each tower, and `ctr_fc_sizes` and `cvr_fc_sizes` can "
                    "size them. Kept: fields of any length, no padding id, and a table that learns "
                    "at five times the rate. PaddleRec's weights do not import.",
                .keys = rank::keys_without(
                    {rank::kRows, rank::kWidth, kMaxLength},
                    with_tower_keys(
                        "[200, 80]",
                        {
                            rank::size_key(kRows18, "737946", 1, 1e11,
                                           "The rows of the table. Every id must be below it."),
                            rank::size_key(kWidth18, "12", 1, 4096, "The width of an id's vector."),
                        })),
                .auc_batches = 1},
}};

}  // namespace
}  // namespace scull::multitask::esmm_model
