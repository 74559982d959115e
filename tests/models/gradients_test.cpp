// Whole models' gradients, against finite differences of what they descend.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <utility>

#include "scull/base/random.h"
#include "scull/engine/train_step.h"
#include "scull/graph/passes/gradient.h"
#include "scull/job/keys.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

struct Case {
  std::string model;
  /// Members of `hyper_parameters`.
  std::string keys;
};

/// Ids, a list and numbers; and three tasks, of which the last is a number where that can be.
FeatureSet features_for(const std::string& model) {
  FeatureSet set;
  set.label.task = Task::kMultitask;
  for (const char* name : {"a", "b", "c"}) set.label.tasks.emplace_back().column = name;
  set.label.tasks[1].loss_weight = 3;
  if (model != "esmm") set.label.tasks[2].task = Task::kRegression;
  set.label.weight_column = "w";
  set.vocabularies.push_back({.name = "table", .size = 5});
  for (const Feature::Type type :
       {Feature::Type::kId, Feature::Type::kIds, Feature::Type::kNumber, Feature::Type::kVector}) {
    Feature& feature = set.features.emplace_back();
    feature.name = feature.column = kFeatureTypeNames[static_cast<size_t>(type)];
    feature.type = type;
    feature.width = feature.is_list() || type == Feature::Type::kVector ? 2 : 1;
    if (feature.has_ids()) feature.vocabulary = "table";
  }
  return set;
}

Model build(const Case& one) {
  const ModelDefinition& definition = *Registry<ModelDefinition>::find(one.model);
  const Settings settings(
      parse_yaml("hyper_parameters: {sparse_feature_dim: 3, fc_sizes: [6], " + one.keys + "}",
                 "config"),
      keys_for(definition));
  Model model;
  model.name = one.model;
  model.schema = schema_of(features_for(one.model));
  definition.build(settings, model);
  check_consistent(model);
  return model;
}

class ModelGradients : public testing::TestWithParam<Case> {};

TEST_P(ModelGradients, MatchFiniteDifferences) {
  constexpr int64_t kCheckedRows = 8;
  constexpr double kStep = 1e-6;
  const Model model = build(GetParam());
  const Graph graph = training_graph(model, /*batch_size=*/512);
  Extents extents{{"batch", kCheckedRows}, {"unique", 4}};
  for (const TableGroup& group : group_tables(model.graph)) extents[group.unique_symbol()] = 4;
  Arrays inputs = random_inputs(graph, extents, 1);
  inputs[kLossScale] = {1};
  for (size_t i = 0; i < inputs["label"].size(); ++i) {
    inputs["label"][i] = i % 5 == 0 ? kUnknownLabel : static_cast<double>(i % 2);
  }
  for (auto& [name, values] : inputs) {
    // A field that fibinet shuts in every row would leave its weights nothing to show.
    if (name.starts_with("senet") && name.ends_with("bias")) std::ranges::fill(values, 2);
  }
  const Arrays outputs = run_exactly(graph, extents, inputs);
  const auto total = [&] {
    const std::vector<double> values = run_exactly(graph, extents, inputs).at("objective");
    return std::accumulate(values.begin(), values.end(), 0.0);
  };
  Random random(2);
  for (const Weight& weight : model.graph.weights()) {
    const std::vector<double>& gradient = outputs.at(gradient_name(weight.name));
    EXPECT_THAT(gradient, testing::Contains(testing::Ne(0))) << weight.name;
    for (int sample = 0; sample < 4; ++sample) {
      const size_t i = random.below(gradient.size());
      double& value = inputs.at(weight.name)[i];
      const double saved = std::exchange(value, value + kStep);
      const double above = total();
      value = saved - kStep;
      const double slope = (above - total()) / (2 * kStep);
      value = saved;
      EXPECT_NEAR(gradient[i], slope, 1e-6 * (1 + std::abs(slope))) << weight.name << ' ' << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, ModelGradients,
    testing::Values(Case{"share_bottom", "bottom_size: 5"},
                    Case{"mmoe", "expert_num: 2, expert_size: 4"},
                    Case{"ple", "level_number: 2, expert_size: 3"},
                    Case{"esmm", "ctr_fc_sizes: [5], cvr_fc_sizes: [4, 3]"}, Case{"nfm", ""},
                    Case{"afm", "hidden1_attention_size: 5"}, Case{"pnn", "deep_input_size: 5"},
                    Case{"pnn", "deep_input_size: 5, use_inner_product: false"},
                    Case{"fibinet", "dropout: 0, reduction_ratio: 1"},
                    Case{"fibinet", "dropout: 0, reduction_ratio: 1, bilinear_type: each"},
                    Case{"fibinet", "dropout: 0, reduction_ratio: 1, bilinear_type: interaction"}),
    [](const auto& instance) { return instance.param.model + std::to_string(instance.index); });

}  // namespace
}  // namespace scull::test
