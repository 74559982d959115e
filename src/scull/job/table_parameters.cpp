#include "scull/job/table_parameters.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/graph/passes/lower_lookups.h"
#include "scull/job/cluster_config.h"
#include "scull/job/key_builders.h"
#include "scull/models/catalogue.h"

namespace scull {
namespace {

constexpr std::string_view kStockTable = "embedding";
constexpr std::string_view kScalarRule = "accessor.embed_sgd_param";
constexpr std::string_view kVectorRule = "accessor.embedx_sgd_param";

bool hashes_tables(const Settings& settings) {
  return settings.text(kFleetModeKey) == "pslib" || settings.node(kTableParametersKey) != nullptr;
}

void add_rule_keys(std::string_view rule, std::vector<Key>& all) {
  using namespace keys;                  // NOLINT(google-build-using-namespace)
  static std::deque<std::string> names;  // Keys only refer to theirs.
  const auto name = [&](std::string_view section, std::string_view key) -> std::string_view {
    return names.emplace_back(fmt::format("{}.{}{}", rule, section, key));
  };
  all.push_back(
      choice(name("", "name"), kShapesWeights, "SparseAdamSGDRule",
             "sparseadamsgdrule sparseadagradsgdrule stdadagradsgdrule sparsenaivesgdrule", ""));
  for (const std::string_view section : {"adam.", "adagrad.", "naive."}) {
    all.push_back(real(name(section, "learning_rate"), kShapesWeights, "", {}, ""));
    all.push_back(real(name(section, "initial_range"), kShapesWeights, "0.0001", {}, ""));
    all.push_back({.name = name(section, "weight_bounds")});
  }
  all.push_back(real(name("adagrad.", "initial_g2sum"), kShapesWeights, "3", {1e-20}, ""));
  all.push_back(real(name("adam.", "beta1_decay_rate"), kShapesWeights, "0.9", {0, 0.9999999}, ""));
  all.push_back(
      real(name("adam.", "beta2_decay_rate"), kShapesWeights, "0.999", {0, 0.9999999}, ""));
  all.push_back(real(name("adam.", "ada_epsilon"), kShapesWeights, "1e-8", {1e-20}, ""));
}

void read_bounds(const Settings& settings, const std::string& key, Accessor::Rule& rule) {
  const ConfigNode* list = settings.node(key);
  if (list == nullptr) return;
  const auto bound = [&](size_t index) {
    return list->children.size() == 2 ? parse_real(list->children[index].text).value_or(NAN) : NAN;
  };
  rule.least = bound(0);
  rule.most = bound(1);
  if (rule.least <= rule.most) return;
  fail("{} must be a list of the least and the greatest weight", settings.where(key));
}

Accessor::Rule read_rule(const Settings& settings, std::string_view of, double model_rate) {
  using RuleKind = Accessor::Rule::Kind;
  const auto real = [&](std::string_view key) {
    return settings.real(fmt::format("{}.{}", of, key));
  };
  Accessor::Rule rule{.initial_squares = real("adagrad.initial_g2sum"),
                      .beta1 = real("adam.beta1_decay_rate"),
                      .beta2 = real("adam.beta2_decay_rate"),
                      .epsilon = real("adam.ada_epsilon")};
  const std::string& name = settings.text(fmt::format("{}.name", of));
  std::string section = "adagrad";
  if (name == "sparseadamsgdrule") {
    section = "adam";
    rule.learning_rate = model_rate;
  } else if (name == "sparsenaivesgdrule") {
    section = "naive";
    rule.kind = RuleKind::kNaive;
  } else {
    rule.kind = name == "stdadagradsgdrule" ? RuleKind::kStdAdagrad : RuleKind::kAdagrad;
  }
  if (settings.has(fmt::format("{}.{}.learning_rate", of, section))) {
    rule.learning_rate = real(section + ".learning_rate");
  }
  rule.initial_range = real(section + ".initial_range");
  read_bounds(settings, fmt::format("{}.{}.weight_bounds", of, section), rule);
  return rule;
}

void read_scores(const Settings& settings, Accessor& accessor) {
  const auto real = [&](std::string_view key) {
    return settings.real(fmt::format("accessor.ctr_accessor_param.{}", key));
  };
  accessor.miss_score = real("nonclk_coeff");
  accessor.click_score = real("click_coeff");
  accessor.decay = real("show_click_decay_rate");
  accessor.least_score = real("delete_threshold");
  accessor.most_idle_days = real("delete_after_unseen_days");
  accessor.export_score = real("base_threshold");
  accessor.delta_score = real("delta_threshold");
  accessor.export_idle_days = real("delta_keep_days");
}

/// The first table of the group that has this one; or nothing for all tables.
std::string table_meant(const ConfigNode& section, const std::vector<TableGroup>& groups) {
  std::vector<std::string> names;
  for (const TableGroup& group : groups) {
    for (const Weight& table : group.tables) {
      if (table.growth && table.name == section.key) return group.tables[0].name;
      if (table.growth) names.push_back(quote(table.name));
    }
  }
  if (section.key == kStockTable && !names.empty()) return "";
  fail("{}: table_parameters names {}, and the model's hashed tables are {}", section.origin,
       quote(section.key), names.empty() ? "none" : join(names));
}

void check_vector_width(const Settings& settings, const TableGroup& group) {
  constexpr std::string_view kKey = "accessor.embedx_dim";
  int64_t width = 0;
  for (const Weight& table : group.tables) width += table.shape[1].size;
  if (!settings.has(kKey) || settings.integer(kKey) == width - 1) return;
  log::warn("{} is {}, and the rows of {} are {} wide, so their vectors get {}",
            settings.where(kKey), settings.integer(kKey), quote(group.tables[0].name), width,
            width - 1);
}

std::string identity_of(const Settings& settings) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : settings.resolved(Key::Role::kShapesWeights)) {
    if (!settings.given(key)) continue;
    parts.push_back(fmt::format("{} {}", key, value));
    if (!key.ends_with("weight_bounds") || settings.node(key) == nullptr) continue;
    for (const ConfigNode& bound : settings.node(key)->children) parts.back() += " " + bound.text;
  }
  return join(parts);
}

/// Those of one table's section.
const std::vector<Key>& accessor_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  static const std::vector<Key> kAll = [] {
    std::vector<Key> all{
        choice("accessor.accessor_class", kOperational, "", "sparseaccessor ctrcommonaccessor", ""),
        integer("accessor.embedx_dim", kOperational, "", {}, ""),
        real("accessor.embedx_threshold", kShapesWeights, "0", {}, ""),
        real("accessor.ctr_accessor_param.nonclk_coeff", kShapesWeights, "0.1", {}, ""),
        real("accessor.ctr_accessor_param.click_coeff", kShapesWeights, "1", {}, "")};
    add_rule_keys(kScalarRule, all);
    add_rule_keys(kVectorRule, all);
    for (const auto& [name, fallback] : std::initializer_list<std::pair<Text, Text>>{
             {"accessor.ctr_accessor_param.base_threshold", "0"},
             {"accessor.ctr_accessor_param.delta_threshold", "0"},
             {"accessor.ctr_accessor_param.delta_keep_days", "16"},
             {"accessor.ctr_accessor_param.delete_threshold", "0"},
             {"accessor.ctr_accessor_param.delete_after_unseen_days", "30"}}) {
      all.push_back(real(name, kOperational, fallback, {}, ""));
    }
    all.push_back(
        real("accessor.ctr_accessor_param.show_click_decay_rate", kOperational, "1", {0, 1}, ""));
    return joined({all, without_effect({"table_class", "shard_num", "accessor.fea_dim",
                                        "accessor.ctr_accessor_param.ssd_unseenday_threshold"})});
  }();
  return kAll;
}

}  // namespace

void hash_tables_if_asked(const Settings& settings, Model& model) {
  if (!hashes_tables(settings) || model.schema.features) return;
  const Graph& graph = model.graph;
  if (model.schema.label().task == Task::kRetrieval || !drawn::rivals_shape(graph).empty()) {
    const bool has_section = settings.node(kTableParametersKey) != nullptr;
    fail(
        "{} makes tables hashed, and {} draws its items from a table of a fixed size. Remove the "
        "key",
        settings.where(has_section ? kTableParametersKey : kFleetModeKey), model.name);
  }
  // Ids that anything but a lookup reads keep their bound.
  std::vector<bool> is_free(graph.size());
  for (const bool of_lookups : {true, false}) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph.node(id).is("lookup") != of_lookups) continue;
      for (const NodeId input : graph.node(id).inputs) is_free[input] = of_lookups;
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_free[id]) continue;
    const size_t field = model.schema.field_index(graph.node(id).attributes.text("name"));
    model.schema.fields[field].id_count = kNoId;
  }
  for (Weight& weight : model.graph.weights()) {
    if (weight.kind != Weight::Kind::kTable || weight.growth) continue;
    weight.shape[0] = 1;
    weight.growth = Growth();
  }
}

void read_table_parameters(const Settings& settings, const ConfigNode& root, TrainJob& job) {
  const std::string key(kTableParametersKey);
  job.default_identity[key] = "unset";
  std::string& identity = job.identity[key] = hashes_tables(settings) ? "hashed" : "unset";
  if (settings.node(key) == nullptr) return;
  const ConfigNode* tables = root.find(key);
  if (tables == nullptr || tables->kind != ConfigNode::Kind::kMap) {
    fail("{} must be a section with one for each table", settings.where(key));
  }
  if (job.optimizer.average_window > 0) {
    fail("{} cannot be used together with average_window", settings.where(key));
  }
  const std::vector<TableGroup> groups = group_tables(job.model.graph);
  for (const ConfigNode& section : tables->children) {
    if (section.kind != ConfigNode::Kind::kMap) {
      fail("{}: table_parameters.{} must be a section", section.origin, section.key);
    }
    const Settings own(section, accessor_keys());
    for (const std::string& warning : own.idle_keys().warnings()) {
      log::warn("table_parameters.{}: {}", section.key, warning);
    }
    Accessor& accessor = job.optimizer.accessors.emplace_back();
    accessor.table = table_meant(section, groups);
    accessor.scalar = read_rule(own, kScalarRule, job.optimizer.learning_rate);
    accessor.vector = read_rule(own, kVectorRule, job.optimizer.learning_rate);
    accessor.vector_threshold = own.real("accessor.embedx_threshold");
    read_scores(own, accessor);
    for (const TableGroup& group : groups) {
      if (job.optimizer.accessor_of(group.tables[0]) == &accessor) check_vector_width(own, group);
    }
    identity += fmt::format("; {}: {}", section.key, identity_of(own));
  }
}

}  // namespace scull
