#include "scull/checkpoint/model_json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "scull/base/text.h"
#include "scull/checkpoint/features_json.h"
#include "scull/graph/op.h"
#include "scull/models/catalogue.h"

namespace scull {

using nlohmann::json;

// The library finds these two by the argument's namespace.
void to_json(json& saved, const Dim& dim) {
  saved = dim.is_fixed() ? json(dim.size) : json::array({dim.size, dim.symbol});
}

void from_json(const json& saved, Dim& dim) {
  dim = saved.is_array() ? Dim(saved.at(0), saved.at(1).get<std::string>())
                         : Dim(saved.get<int64_t>());
}

namespace {

// In the order of their enumerations.
constexpr std::array kFieldKinds{"label", "ids", "numbers"};
constexpr std::array kWeightKinds{"dense", "bias", "table", "state"};
constexpr std::array kInitializers{"constant", "uniform", "normal", "truncated_normal"};
constexpr std::array kAttributeTypes{"integer", "real", "text", "integers", "shape"};

template <typename Enum, typename Name, size_t kCount>
Enum from_name(const std::array<Name, kCount>& names, const std::string& name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) fail("the kind {} is unknown to this version of Scull", quote(name));
  return static_cast<Enum>(found - names.begin());
}

json schema_to_json(const Schema& schema) {
  // Fields and slots follow from features.
  if (schema.features) return {{"features", *schema.features}};
  json saved{{"fields", json::array()}, {"slots", json::array()}};
  for (const Field& field : schema.fields) {
    saved["fields"].push_back({{"name", field.name},
                               {"kind", kFieldKinds[static_cast<int>(field.kind)]},
                               {"width", field.width},
                               {"id_count", field.id_count}});
  }
  for (const Slot& slot : schema.slots) {
    saved["slots"].push_back({{"name", slot.name},
                              {"field", slot.field},
                              {"offset", slot.offset},
                              {"width", slot.width}});
    if (slot.is_list) saved["slots"].back()["is_list"] = true;
    if (slot.is_optional) saved["slots"].back()["is_optional"] = true;
    if (slot.zero_is_padding) saved["slots"].back()["zero_is_padding"] = true;
  }
  if (schema.slot_label) saved["label"] = *schema.slot_label;
  return saved;
}

Schema schema_from_json(const json& saved) {
  if (saved.contains("features")) return schema_of(saved["features"].get<FeatureSet>());
  Schema schema;
  for (const json& field : saved.at("fields")) {
    schema.fields.push_back({field.at("name"),
                             from_name<Field::Kind>(kFieldKinds, field.at("kind")),
                             field.at("width"), field.at("id_count")});
  }
  for (const json& slot : saved.at("slots")) {
    schema.slots.push_back({slot.at("name"), slot.at("field"), slot.at("offset"), slot.at("width"),
                            slot.value("is_list", false), slot.value("is_optional", false),
                            slot.value("zero_is_padding", false)});
  }
  if (saved.contains("label")) schema.slot_label = saved["label"].get<Label>();
  return schema;
}

json weight_to_json(const Weight& weight) {
  json saved{{"name", weight.name},
             {"kind", kWeightKinds[static_cast<int>(weight.kind)]},
             {"shape", weight.shape},
             {"initializer", kInitializers[static_cast<int>(weight.initializer.kind)]},
             {"initializer_scale", weight.initializer.scale},
             {"l1", weight.penalty.l1},
             {"l2", weight.penalty.l2},
             {"padding_id", weight.padding_id ? json(*weight.padding_id) : json()}};
  if (weight.is_frozen) saved["frozen"] = true;
  if (weight.growth) {
    saved["growth"] = {{"min_count", weight.growth->min_count},
                       {"max_idle_steps", weight.growth->max_idle_steps},
                       {"max_bytes", weight.growth->max_bytes}};
  }
  return saved;
}

Weight weight_from_json(const json& saved) {
  Weight weight{saved.at("name"),
                from_name<Weight::Kind>(kWeightKinds, saved.at("kind")),
                saved.at("shape").get<Shape>(),
                {from_name<Initializer::Kind>(kInitializers, saved.at("initializer")),
                 saved.at("initializer_scale")},
                {saved.at("l1"), saved.at("l2")}};
  if (!saved.at("padding_id").is_null()) weight.padding_id = saved.at("padding_id").get<uint64_t>();
  weight.is_frozen = saved.value("frozen", false);
  if (const auto growth = saved.find("growth"); growth != saved.end()) {
    weight.growth =
        Growth{growth->at("min_count"), growth->at("max_idle_steps"), growth->at("max_bytes")};
    if (weight.kind != Weight::Kind::kTable || weight.shape.empty() || weight.shape[0].size != 1) {
      fail("the weight {} cannot be a hashed table", quote(weight.name));
    }
  }
  return weight;
}

json node_to_json(const Node& node) {
  json attributes = json::object();
  for (const auto& [name, entry] : node.attributes.entries) {
    attributes[name][kAttributeTypes[entry.index()]] =
        std::visit([](const auto& value) { return json(value); }, entry);
  }
  return {{"op", node.op->name},
          {"version", node.op->version},
          {"inputs", node.inputs},
          {"attributes", attributes}};
}

Attributes::Entry attribute_from_json(const json& saved) {
  if (saved.contains("integer")) return saved["integer"].get<int64_t>();
  if (saved.contains("real")) return saved["real"].get<double>();
  if (saved.contains("text")) return saved["text"].get<std::string>();
  if (saved.contains("integers")) return saved["integers"].get<std::vector<int64_t>>();
  return saved.at("shape").get<Shape>();
}

Graph graph_from_json(const json& saved) {
  Graph graph;
  for (const json& weight : saved.at("weights")) graph.declare(weight_from_json(weight));
  std::vector<Value> values;
  const auto value_of = [&](size_t id) {
    if (id >= values.size()) fail("the node {} is used before it is defined", id);
    return values[id];
  };
  for (const json& node : saved.at("nodes")) {
    const auto name = node.at("op").get<std::string>();
    const Op* op = Ops::find(name);
    if (op == nullptr || node.at("version") != op->version) {
      fail("the operator {}, version {}, needs a later Scull", quote(name),
           node.at("version").dump());
    }
    std::vector<Value> inputs;
    for (const json& input : node.at("inputs")) inputs.push_back(value_of(input));
    // Older files have attention with one mask, which then serves both sides.
    const size_t with_one_mask = name == "softmax_of_keys" ? 2 : 3;
    if ((name == "token_dots" || name == "softmax_of_keys" || name == "mix_tokens") &&
        inputs.size() == with_one_mask) {
      inputs.push_back(inputs.back());
    }
    Attributes attributes;
    for (const auto& [key, entry] : node.at("attributes").items()) {
      attributes.entries[key] = attribute_from_json(entry);
    }
    values.push_back(graph.add(*op, inputs, attributes));
  }
  for (const auto& [name, id] : saved.at("outputs").items()) graph.set_output(name, value_of(id));
  return graph;
}

/// Calls `member(name, value)` for each member but `draw`.
template <typename Items, typename Member>
void for_each_member(Items& items, const Member& member) {
  member("table", items.table);
  member("bias_table", items.bias_table);
  member("first", items.first);
  member("size", items.size);
  member("item_field", items.item_field);
  member("history_field", items.history_field);
  member("later_items_field", items.later_items_field);
  member("trains_every_position", items.trains_every_position);
  member("ranks_every_position", items.ranks_every_position);
  member("counts", items.counts);
  member("cutoffs", items.cutoffs);
  member("group_column", items.group_column);
}

json catalogue_to_json(const Catalogue& items) {
  json saved{{"draw", kDrawNames[static_cast<size_t>(items.draw)]}};
  for_each_member(items, [&](const char* name, const auto& value) { saved[name] = value; });
  return saved;
}

Catalogue catalogue_from_json(const json& saved) {
  Catalogue items;
  items.draw = from_name<Catalogue::Draw>(kDrawNames, saved.at("draw"));
  for_each_member(items, [&](const char* name, auto& value) { saved.at(name).get_to(value); });
  return items;
}

}  // namespace

json model_to_json(const Model& model) {
  json graph{
      {"weights", json::array()}, {"nodes", json::array()}, {"outputs", model.graph.outputs()}};
  for (const Weight& weight : model.graph.weights())
    graph["weights"].push_back(weight_to_json(weight));
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    graph["nodes"].push_back(node_to_json(model.graph.node(id)));
  }
  json saved{{"name", model.name},
             {"schema", schema_to_json(model.schema)},
             {"graph", graph},
             {"sums_loss", model.sums_loss},
             {"has_own_loss", model.has_own_loss},
             {"item_fields", model.item_fields}};
  if (model.catalogue) saved["catalogue"] = catalogue_to_json(*model.catalogue);
  return saved;
}

Model model_from_json(const json& saved) {
  Model model{saved.at("name"), schema_from_json(saved.at("schema")),
              graph_from_json(saved.at("graph")), saved.at("sums_loss")};
  model.has_own_loss = saved.value("has_own_loss", false);
  model.item_fields = saved.value("item_fields", std::vector<std::string>());
  if (saved.contains("catalogue")) {
    model.catalogue = std::make_shared<const Catalogue>(catalogue_from_json(saved["catalogue"]));
  }
  check_consistent(model);
  return model;
}

}  // namespace scull
