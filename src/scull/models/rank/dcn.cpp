#include <algorithm>
#include <cmath>

#include "scull/base/text.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/rank/ranker.h"
#include "scull/models/rank/vocabulary_sizes.h"
#include "scull/models/slot_keys.h"

namespace scull::rank::dcn_model {
namespace {

constexpr std::string_view kLayers = "hyper_parameters.cross_num";
constexpr std::string_view kCrossL2 = "hyper_parameters.l2_reg_cross";
constexpr std::string_view kHiddenUnits = "hyper_parameters.dnn_hidden_units";
constexpr std::string_view kNormalizes = "hyper_parameters.dnn_use_bn";
constexpr std::string_view kVocabularies = "hyper_parameters.cat_feat_num";

/// The width grows as the fourth root of the vocabulary, as in the paper.
Weight slot_table(size_t position, int64_t largest_id) {
  const int64_t rows = largest_id + 1;
  const int64_t width = 6 * static_cast<int64_t>(std::sqrt(std::sqrt(largest_id)));
  return {.name = fmt::format("ids.vectors.{}", position),
          .shape = {rows, width},
          .initializer = nn::kXavierUniform.initializer(rows, width)};
}

Value read_lists(const Settings& settings, Model& model) {
  if (!settings.has(kVocabularies)) {
    fail("the 1.8 form of dcn needs {}: a file with a line like `C1 139` for each slot of ids",
         kVocabularies);
  }
  const Settings::File& file = settings.file(kVocabularies);
  const std::vector<VocabularySize> sizes = parse_vocabulary_sizes(file);
  DeclaredSlots stock{{"label"}};
  for (const VocabularySize& size : sizes) stock.sparse.push_back(size.slot);
  for (int slot = 1; slot <= 13; ++slot) stock.dense.push_back({fmt::format("I{}", slot)});
  const DeclaredSlots slots = slots_or(settings, stock);

  std::vector<Weight> tables;
  for (size_t slot = 1; slot < slots.sparse.size(); ++slot) {
    const auto size = std::ranges::find(sizes, slots.sparse[slot], &VocabularySize::slot);
    if (size == sizes.end()) {
      fail("{} names the slot {}, for which {} has no line. Add one with the slot's largest id",
           settings.where(kSparseSlotsKey), quote(slots.sparse[slot]), file.path);
    }
    tables.push_back(slot_table(slot, size->size));
  }
  const ListInputs inputs = declare_lists(model, slots, std::move(tables));
  return side_by_side({inputs.numbers, inputs.sums});
}

struct CrossStyle {
  Initializer weight;
  Initializer bias;
  double l2 = 0;
};

CrossStyle cross_style(const Settings& settings, Ranker& ranker, double width) {
  const double l2 = settings.real(kCrossL2);
  if (ranker.features() != nullptr)
    return {Initializer::normal(std::sqrt(2 / (width + 1))), {}, l2};
  if (!ranker.is_18()) return {ranker.small(), ranker.small(), l2};
  // The loss has `l2 * |w|^2`, whose gradient is twice that of a penalty.
  const Initializer xavier = Initializer::uniform(std::sqrt(3 / width));
  return {xavier, xavier, 2 * l2};
}

/// Each layer adds `first * <x, weight> + bias`.
Value cross_network(const Settings& settings, Ranker& ranker, Value first) {
  Graph& graph = first.graph();
  const int64_t width = first.size(1);
  const CrossStyle style = cross_style(settings, ranker, static_cast<double>(width));
  Value x = first;
  for (int64_t layer = 0; layer < settings.integer(kLayers); ++layer) {
    const Value weight = ops::parameter(graph, {.name = fmt::format("cross.{}.weight", layer),
                                                .shape = {width, 1},
                                                .initializer = style.weight,
                                                .penalty = {.l2 = style.l2}});
    const Value bias = nn::bias(graph, fmt::format("cross.{}.bias", layer), width, style.bias);
    x = first * ops::matmul(x, weight) + bias + x;
  }
  return x;
}

void build(const Settings& settings, Model& model) {
  Ranker ranker(
      settings, model, {.padding_id = 0},
      {.read_lists = read_lists, .hidden = nn::kXavierUniform, .dense = nn::kXavierUniform});
  const Value first = ranker.flat();
  nn::HiddenStyle style = ranker.hidden_style();
  if (ranker.is_18() && settings.flag(kNormalizes)) style.batch_norm.emplace();
  const Value deep = nn::hidden_layers(
      "mlp", first, settings.integers(ranker.is_18() ? kHiddenUnits : kHiddenSizes), style);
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
    .paddlerec = "Fixed: each cross layer has its own weight and bias, and `l2_reg_cross` "
                 "penalises those weights, where PaddleRec penalised the activations with a factor "
                 "of 1. Changed: it descends the exact cross-entropy. Kept: id 0 reads as zeros. "
                 "PaddleRec's weights import, with the one cross pair copied to every layer.",
    .keys = network_keys_with({
        hidden_sizes_key("[512, 256, 128]"),
        size_key(kLayers, "2", 0, 100, "The number of cross layers."),
        {.name = kCrossL2,
         .type = Key::Type::kReal,
         .fallback = "0",
         .help = "The L2 penalty on the cross layers' weights."},
        {.name = kNormalizes,
         .role = Key::Role::kNoEffect,
         .help = "No effect, as in PaddleRec. Use `batch_norm`."},
        {.name = "hyper_parameters.is_sparse",
         .role = Key::Role::kNoEffect,
         .help = "No effect, as in PaddleRec."},
    }),
    .build = build,
    .form_18 =
        {.paddlerec =
             "Each slot has a table of its own, sized by `cat_feat_num`. Fixed: with `dnn_use_bn`, "
             "scoring uses the running statistics. Changed: it descends the exact cross-entropy, "
             "the rows of a slot with several ids are summed, and the penalty on the cross weights "
             "is not part of the printed loss. Kept: `clip_by_norm` has no effect, but "
             "`optimizer.clip_by_norm` has. PaddleRec's weights import.",
         .keys = keys_without(
             {kSlots, kNumbers, kRows, kWidth, kHiddenSizes},
             {{.name = kVocabularies,
               .type = Key::Type::kText,
               .help = "A file with a line like `C1 139` for each slot of ids: its name and its "
                       "largest id, n. Its vectors are 6 times the whole part of n's fourth root "
                       "wide."},
              layer_sizes_key(kHiddenUnits, "[128, 128]", "The widths of the hidden layers."),
              flag_key(kNormalizes, "false", "Another name for `batch_norm`."),
              {.name = kCrossL2,
               .type = Key::Type::kReal,
               .fallback = "0.00005",
               .help =
                   "This times the squares of the cross layers' weights is added to the loss."}}),
         .file_key = kVocabularies},
}};

}  // namespace
}  // namespace scull::rank::dcn_model
