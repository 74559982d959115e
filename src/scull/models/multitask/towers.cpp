#include "scull/models/multitask/towers.h"

#include <cmath>

#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/softmax.h"
#include "scull/models/rank/ranker.h"

namespace scull::multitask {
namespace {

constexpr std::string_view kFeatureSize = "hyper_parameters.feature_size";
constexpr std::string_view kTowerSize = "hyper_parameters.tower_size";

Schema census_schema(int64_t tasks, int64_t numbers) {
  std::vector<std::string> names{"income", "marital"};
  if (tasks != 2) names.clear();
  while (std::ssize(names) < tasks) names.push_back(fmt::format("task_{}", names.size()));
  Schema schema = multitask_slot_schema(names);
  schema.slots.push_back({"input", schema.fields.size(), 0, numbers});
  schema.fields.push_back({"numbers", Field::Kind::kNumbers, numbers});
  return schema;
}

/// Xavier's for each of `count` layers that lie side by side in one weight.
nn::DenseStyle each_xavier(int64_t inputs, int64_t count, int64_t width) {
  nn::DenseStyle style = nn::kXavier;
  style.gain =
      std::sqrt(static_cast<double>(inputs + count * width) / static_cast<double>(inputs + width));
  return style;
}

}  // namespace

Key task_count_key(std::string_view name, std::string_view fallback) {
  return rank::size_key(name, fallback, 1, 1000,
                        "The number of tasks. With `data.features`, the labels decide it.");
}

Key expert_size_key() {
  return rank::size_key(kExpertSize, "16", 1, 100000, "The width of an expert's one layer.");
}

std::vector<Key> keys_with(const std::vector<Key>& own) {
  return rank::merged(own, {rank::table_deviation_key(), rank::dropout_key(),
                            rank::flag_key(rank::kBatchNorm, "false",
                                           "Normalise each hidden layer before its ReLU.")});
}

std::vector<Key> tower_keys_with(std::string_view count_key, const std::vector<Key>& own) {
  return keys_with(rank::merged(
      own,
      {rank::size_key(kTowerSize, "8", 1, 100000, "The width of each task's own hidden layer."),
       task_count_key(count_key),
       rank::size_key(kFeatureSize, "499", 1, 100000,
                      "The numbers in a row. Unused with `data.features`."),
       rank::size_key(rank::kWidth, "9", 1, 4096,
                      "With `data.features`, the width of an id's vector.")}));
}

Towers::Towers(const Settings& settings, Model& model, std::string_view count_key)
    : settings_(settings), model_(model) {
  const int64_t asked = settings.integer(count_key);
  if (!model.schema.features) {
    model.schema = census_schema(asked, settings.integer(kFeatureSize));
    row_ = field_input(model, "numbers");
    return;
  }
  if (settings.given(count_key) && asked != count()) {
    fail("{} is {}, and the data has {} label{}. Remove the key, or list them in data.labels",
         settings.where(count_key), asked, count(), count() == 1 ? "" : "s");
  }
  row_ = FeatureInputs(model, settings.integer(rank::kWidth)).flat();
}

Value Towers::experts(const std::string& name, Value x, int64_t count) const {
  const int64_t size = settings_.integer(kExpertSize);
  const nn::HiddenStyle style = hidden_style(settings_, each_xavier(x.size(1), count, size));
  return ops::reshape(nn::hidden_layer(name, x, count * size, style), {batch_dim(), count, size});
}

std::vector<Value> Towers::mix(const std::string& name, Value x, Value experts, int64_t gates) {
  const int64_t count = experts.size(1);
  const Value logits = nn::dense(name, x, gates * count, each_xavier(x.size(1), gates, count));
  const Value shares = ops::softmax(ops::reshape(logits, {batch_dim(), gates, count}));
  const Value all = ops::flatten_rows(ops::batched_matmul(shares, experts));
  const int64_t size = experts.size(2);
  std::vector<Value> mixed;
  mixed.reserve(gates);
  for (int64_t gate = 0; gate < gates; ++gate) {
    mixed.push_back(ops::slice(all, 1, gate * size, (gate + 1) * size));
  }
  return mixed;
}

void Towers::finish(const std::vector<Value>& inputs) const {
  std::vector<Value> results;
  results.reserve(count());
  for (int64_t task = 0; task < count(); ++task) {
    results.push_back(nn::mlp(fmt::format("tower.{}", task), inputs[task],
                              {settings_.integer(kTowerSize)},
                              model_.schema.score_width() / count(), hidden_style(settings_)));
  }
  rank::finish(settings_, model_, ops::concat(results, 1));
}

}  // namespace scull::multitask
