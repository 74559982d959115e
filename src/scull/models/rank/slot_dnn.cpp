#include "scull/graph/ops/elementwise.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::slot_dnn_model {
namespace {

constexpr std::string_view kListCount = "hyper_parameters.slot_num";
constexpr std::string_view kRowWidth = "hyper_parameters.emb_dim";
constexpr std::string_view kLayerSizes = "hyper_parameters.layer_sizes";
constexpr double kLargestLogit = 15;

/// The sum of each slot's rows, from one hashed table.
Value read_slots(const Settings& settings, Model& model) {
  DeclaredSlots slots;
  for (int64_t slot = 1; slot <= 1 + settings.integer(kListCount); ++slot) {
    slots.sparse.push_back(std::to_string(slot));
  }
  const Weight table{.name = "embedding",
                     .shape = {1, settings.integer(kRowWidth)},
                     .initializer = Initializer::uniform(1e-4),
                     .growth = Growth()};
  const Value sums = declare_lists(model, slots, std::vector(slots.sparse.size() - 1, table)).sums;
  for (Slot& slot : model.schema.slots) slot.zero_is_padding = slot.is_list;
  return sums;
}

void build(const Settings& settings, Model& model) {
  const std::vector<int64_t>& sizes = settings.integers(kLayerSizes);
  if (model.schema.features) {
    Ranker ranker(settings, model);
    return ranker.finish(
        nn::mlp("mlp", ranker.flat(), sizes, ranker.outputs(), ranker.hidden_style()));
  }
  const Value logit =
      nn::mlp("mlp", read_slots(settings, model), sizes, 1, hidden_style(settings, {.gain = 0.2}));
  const Value clipped =
      logit - ops::relu(logit + -kLargestLogit) + ops::relu(-1 * logit + -kLargestLogit);
  finish(settings, model, clipped);
}

const Registration<ModelDefinition> kModel{{
    .name = "slot_dnn",
    .summary = "A ReLU network over the sums of many slots of 64-bit ids, from one hashed table.",
    .paddlerec = "Fixed: the reader follows `slot_num`. Changed: it also runs in one process, and "
                 "its table has the model's optimiser unless there are `table_parameters`. Kept: "
                 "id 0 reads as zeros, and the logit is clipped at 15. PaddleRec's servers save "
                 "nothing that imports.",
    .keys = network_keys_with(keys_without(
        {kSlots, kNumbers, kRows, "hyper_parameters.dict_dim"},
        {size_key(kListCount, "300", 1, 2000, "The slots of ids, which are numbered from 2."),
         size_key(kRowWidth, "9", 1, 1024, "The width of the table for those slots."),
         layer_sizes_key(kLayerSizes, "[512, 256, 128]", "The widths of the hidden layers.")})),
    .build = build,
}};

}  // namespace
}  // namespace scull::rank::slot_dnn_model
