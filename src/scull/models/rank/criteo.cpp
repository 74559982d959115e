#include "scull/models/rank/criteo.h"

#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/nn/layers.h"

namespace scull::criteo {
namespace {

constexpr std::string_view kSlots = "hyper_parameters.sparse_inputs_slots";
constexpr std::string_view kNumbers = "hyper_parameters.dense_input_dim";
constexpr std::string_view kRows = "hyper_parameters.sparse_feature_number";
constexpr std::string_view kWidth = "hyper_parameters.sparse_feature_dim";

Key size_key(std::string_view name, std::string_view fallback, double least, double most,
             std::string_view help) {
  return {.name = name,
          .type = Key::Type::kInteger,
          .fallback = fallback,
          .least = least,
          .most = most,
          .help = help};
}

}  // namespace

std::vector<Key> keys_with(const std::vector<Key>& own) {
  std::vector<Key> keys{
      size_key(kSlots, "27", 2, 2000, "The number of id slots, plus one for the label."),
      size_key(kNumbers, "13", 1, 10000, "The number of values in the slot `dense_feature`."),
      size_key(kRows, "1000001", 1, 1e11, "The rows of the table. Every id must be below it."),
      size_key(kWidth, "9", 1, 4096, "The width of an id's vector."),
  };
  keys.insert(keys.end(), own.begin(), own.end());
  return keys;
}

Key layer_sizes_key(std::string_view name, std::string_view fallback, std::string_view help) {
  Key key = size_key(name, fallback, 1, 100000, help);
  key.type = Key::Type::kIntegers;
  return key;
}

Key hidden_sizes_key() {
  return layer_sizes_key(kHiddenSizes, "[512, 256, 128, 32]", "The widths of the hidden layers.");
}

Key loss_epsilon_key() {
  return {.name = kLossEpsilon,
          .type = Key::Type::kReal,
          .fallback = "0.0001",
          .most = 1,
          .help =
              "Training descends `-ln(p + epsilon)`, as PaddleRec does, so that a row with huge "
              "numbers cannot drown the rest. 0 gives the exact cross-entropy."};
}

RowInputs inputs(const Settings& settings, Model& model) {
  return declare_inputs(model,
                        criteo_slot_schema(settings.integer(kSlots) - 1, settings.integer(kRows),
                                           settings.integer(kNumbers)));
}

Value vectors_and_numbers(const Settings& settings, const RowInputs& inputs) {
  const Value vectors = nn::embedding({.name = "ids.vectors",
                                       .shape = {settings.integer(kRows), settings.integer(kWidth)},
                                       .initializer = Initializer::uniform(1)},
                                      inputs.ids);
  return ops::concat({ops::flatten_rows(vectors), inputs.numbers}, 1);
}

Fields fields(const Settings& settings, const RowInputs& inputs, const FieldStyle& style) {
  const Initializer small =
      Initializer::truncated_normal(0.1 / std::sqrt(settings.integer(kWidth)));
  const int64_t count = inputs.numbers.size(1);
  const auto embed = [&](const std::string& name, int64_t width) {
    const Value of_ids = nn::embedding({.name = "ids." + name,
                                        .shape = {settings.integer(kRows), width},
                                        .initializer = small,
                                        .padding_id = style.padding_id},
                                       inputs.ids);
    const Value weights = ops::parameter(
        inputs.ids.graph(),
        {.name = "numbers." + name,
         .shape = {count, width},
         .initializer = style.numbers_start_at_one ? Initializer::constant(1) : small});
    return ops::concat({of_ids, ops::reshape(inputs.numbers, {batch_dim(), count, 1}) * weights},
                       1);
  };
  return {embed("vectors", settings.integer(kWidth) * style.vectors_per_field),
          ops::sum_per_row(embed("linear", 1))};
}

}  // namespace scull::criteo
