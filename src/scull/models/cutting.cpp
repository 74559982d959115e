#include "scull/models/cutting.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/rewrite.h"
#include "scull/models/catalogue.h"
#include "scull/nn/matching_head.h"

namespace scull {
namespace {

const std::string kScore = "score";

bool measures(const std::string& output) {
  return output == "loss" || output == "objective" || output == nn::kNegativeScores ||
         output == kPositionVectors;
}

bool has_score(const std::vector<std::string>& outputs) {
  return std::ranges::count(outputs, kScore) > 0;
}

/// Of inputs, parameters and tables.
std::set<std::string> names_read(const Graph& graph) {
  std::set<std::string> names;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (ops::is_bound(node)) names.insert(node.attributes.text("name"));
    if (node.is("lookup")) names.insert(node.attributes.text("table"));
  }
  return names;
}

/// Those that the graph reads, and those that their crosses are made of.
std::set<std::string> features_needed(const FeatureSet& set, const Graph& graph) {
  const std::set<std::string> read = names_read(graph);
  std::set<std::string> needed;
  for (const Feature& feature : std::views::reverse(set.features)) {
    if (!read.contains(feature.field()) && !needed.contains(feature.name)) continue;
    needed.insert(feature.name);
    needed.insert(feature.parts.begin(), feature.parts.end());
  }
  return needed;
}

FeatureSet features_for(FeatureSet set, const Graph& graph) {
  const std::set<std::string> needed = features_needed(set, graph);
  std::erase_if(set.features,
                [&](const Feature& feature) { return !needed.contains(feature.name); });
  std::erase_if(set.vocabularies, [&](const Vocabulary& vocabulary) {
    return std::ranges::count(set.features, vocabulary.name, &Feature::vocabulary) == 0;
  });
  return set;
}

}  // namespace

std::vector<std::string> inference_outputs(const Model& model) {
  std::vector<std::string> names;
  for (const auto& output : model.graph.outputs()) {
    if (output.first != kScore && !measures(output.first)) names.push_back(output.first);
  }
  std::ranges::sort(names, {}, [&](const std::string& name) { return model.graph.output(name); });
  names.insert(names.begin(), kScore);
  return names;
}

std::vector<bool> slots_needed(const Model& model, const std::vector<std::string>& outputs) {
  const Schema& schema = model.schema;
  const Graph graph = select_outputs(model.graph, outputs);
  const std::set<std::string> names =
      schema.features ? features_needed(*schema.features, graph) : names_read(graph);
  std::vector<bool> needed;
  needed.reserve(schema.slots.size());
  for (const Slot& slot : schema.slots) {
    needed.push_back(slot.field != kLabelField && !slot.is_optional &&
                     names.contains(schema.features ? slot.name : schema.fields[slot.field].name));
  }
  return needed;
}

FeatureSet features_behind(const Model& model, const std::string& output) {
  return features_for(model.schema.feature_set(), select_outputs(model.graph, {output}));
}

Model scored_by(Model model, const std::vector<std::string>& outputs) {
  if (has_score(outputs)) return model;
  const Value first = model.graph.output_value(outputs.at(0));
  // Only models of features have further outputs.
  SCULL_ASSERT(model.schema.features.has_value() && first.shape().size() == 2);
  model.graph.set_output(kScore, first);
  Label& label = model.schema.features->label;
  label = {.column = label.column,
           .task = first.size(1) > 1 ? Task::kMulticlass : Task::kRegression,
           .weight_column = label.weight_column,
           .time_column = label.time_column};
  for (int64_t column = 0; label.task == Task::kMulticlass && column < first.size(1); ++column) {
    label.classes.push_back(std::to_string(column));
  }
  return model;
}

Model cut_at(const Model& model, const std::vector<std::string>& outputs) {
  // Its further outputs are what it is deployed for, and what measuring it needs.
  if (has_only_loss(model.schema.label().task)) return model;
  Model cut = scored_by(model, outputs);
  std::vector<std::string> kept = outputs;
  if (has_score(outputs)) {
    std::ranges::copy_if(std::views::keys(model.graph.outputs()), std::back_inserter(kept),
                         measures);
    cut.graph = select_outputs(cut.graph, kept);
    return cut;
  }
  kept[0] = kScore;
  cut.graph = select_outputs(cut.graph, kept);
  const std::set<std::string> read = names_read(cut.graph);
  std::erase_if(cut.graph.weights(),
                [&](const Weight& weight) { return !read.contains(weight.name); });
  cut.schema = schema_of(features_for(cut.schema.feature_set(), cut.graph));
  cut.item_fields.clear();
  cut.has_own_loss = false;
  return cut;
}

}  // namespace scull
