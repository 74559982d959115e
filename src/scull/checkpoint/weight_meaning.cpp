#include "scull/checkpoint/weight_meaning.h"

#include <algorithm>
#include <set>

#include "scull/base/text.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/lower_lookups.h"

namespace scull {
namespace {

const Feature* find_feature(const FeatureSet& set, const std::string& name) {
  const auto found = std::ranges::find(set.features, name, &Feature::name);
  return found == set.features.end() ? nullptr : &*found;
}

/// Why one value would get different ids from the two features; empty if it would not.
std::string encoding_change(const FeatureSet& old_set, const Feature& was,
                            const FeatureSet& new_set, const Feature& is) {
  if (!was.has_ids() || !is.has_ids()) return "";
  if (was.boundaries != is.boundaries || (was.buckets > 0 && was.log1p != is.log1p)) {
    return fmt::format("the buckets of {} have other boundaries", quote(is.name));
  }
  const Vocabulary& old_ids = old_set.vocabulary_of(was);
  const Vocabulary& new_ids = new_set.vocabulary_of(is);
  if (old_ids.size != new_ids.size || old_ids.keys != new_ids.keys) {
    return fmt::format("{} has another vocabulary or number of buckets", quote(is.name));
  }
  if (was.parts != is.parts) return fmt::format("{} crosses other parts", quote(is.name));
  for (const std::string& part : is.parts) {
    const Feature* old_part = find_feature(old_set, part);
    const Feature* new_part = find_feature(new_set, part);
    // A part that is not an earlier feature is a column.
    if (old_part == nullptr || new_part == nullptr || new_part >= &is) continue;
    std::string change = encoding_change(old_set, *old_part, new_set, *new_part);
    if (!change.empty()) return change;
  }
  return "";
}

std::vector<const Feature*> features_of(const FeatureSet& set, const TableGroup& group) {
  std::vector<const Feature*> features;
  for (const Feature& feature : set.features) {
    if (std::ranges::count(group.id_inputs, feature.field()) > 0) features.push_back(&feature);
  }
  return features;
}

std::string table_change(const Schema& old_schema, const TableGroup& was, const Schema& new_schema,
                         const TableGroup& is) {
  if (!old_schema.features && !new_schema.features) return "";
  if (!old_schema.features || !new_schema.features) return "only one of the models has features";
  const std::vector<const Feature*> old_features = features_of(*old_schema.features, was);
  if (old_features.empty()) return "";
  for (const Feature* feature : features_of(*new_schema.features, is)) {
    // A feature that joins a shared table must agree with those that it had.
    const auto namesake = std::ranges::find(old_features, feature->name, &Feature::name);
    const Feature& before = namesake == old_features.end() ? *old_features[0] : **namesake;
    std::string change =
        encoding_change(*old_schema.features, before, *new_schema.features, *feature);
    if (!change.empty()) return change;
  }
  return "";
}

/// The weights with a column per score that reach the score through no later matrix product.
std::set<std::string> output_layer(const Model& model) {
  const Graph& graph = model.graph;
  const int64_t scores = model.schema.score_width();
  std::set<std::string> names;
  std::vector<bool> reached(graph.size());
  reached[graph.output("score")] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!reached[id]) continue;
    const Node& node = graph.node(id);
    for (size_t input = node.is("matmul") ? 1 : 0; input < node.inputs.size(); ++input) {
      reached[node.inputs[input]] = true;
    }
    const std::string_view name = ops::weight_read(node);
    if (name.empty()) continue;
    const Weight& weight = graph.weight(name);
    const int64_t columns = weight.shape.back().size;
    const bool has_towers = scores == 1 || !model.schema.label().tasks.empty();
    if (columns == 1 ? has_towers : scores > 1 && columns % scores == 0) names.insert(weight.name);
  }
  return names;
}

bool predict_the_same(const Label& was, const Label& is) {
  const bool is_other_class =
      !was.positive.empty() && !is.positive.empty() && was.positive != is.positive;
  return was.task == is.task && was.score_names() == is.score_names() && !is_other_class &&
         std::ranges::equal(was.tasks, is.tasks, predict_the_same);
}

}  // namespace

std::map<std::string, std::string> changed_meanings(const Model& saved, const Model& wanted) {
  std::map<std::string, std::string> reasons;
  const std::vector<TableGroup> old_groups = group_tables(saved.graph);
  std::map<std::string, const TableGroup*> old_group_of;
  for (const TableGroup& group : old_groups) {
    for (const Weight& table : group.tables) old_group_of[table.name] = &group;
  }
  for (const TableGroup& group : group_tables(wanted.graph)) {
    for (const Weight& table : group.tables) {
      const auto was = old_group_of.find(table.name);
      if (was == old_group_of.end()) continue;
      std::string change = table_change(saved.schema, *was->second, wanted.schema, group);
      if (!change.empty()) reasons[table.name] = std::move(change);
    }
  }
  if (!predict_the_same(saved.schema.label(), wanted.schema.label())) {
    for (const std::string& name : output_layer(saved)) {
      reasons.emplace(name, "the label has another task or other classes");
    }
  }
  return reasons;
}

}  // namespace scull
