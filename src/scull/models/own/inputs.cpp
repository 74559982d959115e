#include "scull/models/own/inputs.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/rank/keys.h"
#include "scull/models/slot_keys.h"
#include "scull/nn/layers.h"

namespace scull::own {
namespace {

constexpr std::string_view kIdsPrefix = "ids:";
constexpr int64_t kWidestSlot = 100'000;
constexpr size_t kMostSlots = 2000;

std::string quoted(std::vector<std::string> names) {
  std::ranges::transform(names, names.begin(), quote);
  return names.empty() ? "none" : join(names);
}

std::string slot_name(const Call& call, const char* argument) {
  std::string name = call.text(argument);
  if (name.empty() || name.find_first_of(": \t\r\n") != std::string::npos) {
    call.refuse(fmt::format("a slot cannot have the name {}", quote(name)));
  }
  return name;
}

void refuse_beside_features(const Call& call, std::initializer_list<const char*> arguments) {
  for (const char* argument : arguments) {
    if (!call.has(argument)) continue;
    call.refuse(fmt::format("{} is for slots. Here data.features decides that", argument));
  }
}

}  // namespace

Inputs::Inputs(const Settings& settings, Model& model, int64_t list_width)
    : settings_(settings), model_(model), schema_(model.schema), list_width_(list_width) {
  if (schema_.features) return;
  const DeclaredSlots declared = read_declared_slots(settings).value_or(DeclaredSlots());
  is_named_ = is_declared_ = !declared.sparse.empty();
  schema_.fields.push_back({"label", Field::Kind::kLabel});
  schema_.slots.push_back({is_declared_ ? declared.sparse[0] : "click", kLabelField});
  if (!is_declared_) return;
  for (const std::string& name : std::span(declared.sparse).subspan(1)) add_id_slot(name);
  int64_t numbers = 0;
  for (const DeclaredSlots::Dense& slot : declared.dense) {
    schema_.slots.push_back({slot.name, schema_.fields.size(), numbers, slot.width});
    numbers += slot.width;
  }
  if (numbers > 0) schema_.fields.push_back({"numbers", Field::Kind::kNumbers, numbers});
}

std::vector<std::string> Inputs::names(bool of_ids) const {
  std::vector<std::string> found;
  if (schema_.features) {
    for (const Feature& feature : schema_.features->features) {
      if (feature.has_ids() == of_ids) found.push_back(feature.name);
    }
    return found;
  }
  const Field::Kind kind = of_ids ? Field::Kind::kIds : Field::Kind::kNumbers;
  for (const Slot& slot : schema_.slots) {
    if (schema_.fields[slot.field].kind == kind) found.push_back(slot.name);
  }
  return found;
}

Value Inputs::answer(const Call& call) {
  const std::string& name = call.name();
  if (name == "inputs.label") return label(call);
  if (name == "inputs.ids") return ids(call);
  if (name == "mask") return mask(call);
  if (name == "inputs.numbers") return numbers(call);
  if (name == "embedding") return embedding(call);
  return name.starts_with("inputs.") ? whole_row(call) : Value();
}

Slot& Inputs::add_id_slot(const std::string& name) {
  schema_.fields.push_back(
      {std::string(kIdsPrefix) + name, Field::Kind::kIds, list_width_, INT64_MAX});
  return schema_.slots.emplace_back(Slot{
      .name = name, .field = schema_.fields.size() - 1, .width = list_width_, .is_list = true});
}

const Feature& Inputs::feature(const Call& call, bool of_ids) const {
  const std::string name = call.text("name");
  const std::vector<Feature>& all = schema_.feature_set().features;
  const auto found = std::ranges::find(all, name, &Feature::name);
  if (found != all.end() && found->has_ids() == of_ids) return *found;
  call.refuse(fmt::format("data.features has no feature {} that holds {}. It has {}", quote(name),
                          of_ids ? "ids" : "numbers", quoted(names(of_ids))));
}

Slot* Inputs::named_slot(const Call& call, Field::Kind kind) {
  if (is_criteo_) {
    call.refuse("an earlier call has read Criteo's slots all at once, so none can be read by name");
  }
  is_named_ = true;
  const std::string name = slot_name(call, "name");
  const auto found = std::ranges::find(schema_.slots, name, &Slot::name);
  if (found != schema_.slots.end() && schema_.fields[found->field].kind == kind) return &*found;
  const bool of_ids = kind == Field::Kind::kIds;
  if (is_declared_) {
    call.refuse(fmt::format("{} declares no slot {} of {}. It has {}",
                            of_ids ? kSparseSlotsKey : kDenseSlotsKey, quote(name),
                            of_ids ? "ids" : "numbers", quoted(names(of_ids))));
  }
  if (found != schema_.slots.end()) call.refuse(quote(name) + " is a slot of another kind");
  if (schema_.slots.size() > kMostSlots) call.refuse("a model may read 2000 slots");
  return nullptr;
}

rank::Ranker Inputs::ranker(const Call& call) {
  if (is_named_) {
    call.refuse(
        "an earlier call has named a slot, so all must be read by name. Or declare them in "
        "dataset.sparse_slots and dataset.dense_slots");
  }
  rank::CriteoStyle style;
  if (schema_.features) refuse_beside_features(call, {"padding_id"});
  if (call.has("padding_id")) {
    style.padding_id = call.integer("padding_id", 0, settings_.integer(rank::kRows) - 1);
  }
  is_criteo_ = !schema_.features;
  return {settings_, model_, style};
}

Value Inputs::label(const Call& call) {
  if (schema_.features) refuse_beside_features(call, {"slot"});
  if (call.has("slot") && call.text("slot") != schema_.slots[0].name) {
    const std::string name = slot_name(call, "slot");
    if (is_declared_ || is_criteo_ || std::ranges::count(schema_.slots, name, &Slot::name) > 0) {
      call.refuse(fmt::format("the label's slot is {} already", quote(schema_.slots[0].name)));
    }
    schema_.slots[0].name = name;
    is_named_ = true;
  }
  return label_input(model_);
}

Value Inputs::ids(const Call& call) {
  if (!call.has("name") && (schema_.features || is_declared_)) {
    call.refuse(fmt::format("the config names its ids, so give one of {}; or use inputs.fields()",
                            quoted(names(true))));
  }
  if (schema_.features) {
    refuse_beside_features(call, {"count"});
    return field_input(model_, feature(call, true).field());
  }
  if (!call.has("name")) return ranker(call).slots().ids;
  const int64_t count = call.has("count") ? call.integer("count", 1, kWidestSlot) : 0;
  Slot* slot = named_slot(call, Field::Kind::kIds);
  if (slot == nullptr) slot = &add_id_slot(call.text("name"));
  if (counts_.emplace(slot->name, count).first->second != count) {
    call.refuse(fmt::format("the slot {} was read with another count", quote(slot->name)));
  }
  if (count > 0) {
    schema_.fields[slot->field].width = slot->width = count;
    slot->is_list = false;
  }
  return field_input(model_, schema_.fields[slot->field].name);
}

Value Inputs::mask(const Call& call) {
  const Value ids = call.ids("ids");
  const std::string field = ids.attributes().text("name");
  if (schema_.features) {
    for (const Feature& feature : schema_.features->features) {
      if (feature.field() != field || !feature.is_list()) continue;
      const Value factors = field_input(model_, feature.factors_field());
      if (call.flag("as_factors")) return factors;
      const Value ones = ops::ones_like(factors);
      return ops::keep_where_positive(ones, factors * factors);  // A weight may be negative.
    }
  } else if (std::ranges::find(schema_.slots, schema_.field_index(field), &Slot::field)->is_list) {
    if (!schema_.find_field(mask_field(field))) {
      schema_.fields.push_back({mask_field(field), Field::Kind::kNumbers, ids.size(1)});
    }
    return field_input(model_, mask_field(field));
  }
  call.refuse("these ids are no list, and so have no padding. Leave the mask out");
}

Value Inputs::numbers(const Call& call) {
  if (!call.has("name")) {
    if (is_declared_ && schema_.find_field("numbers")) return field_input(model_, "numbers");
    const Value all = is_declared_ ? Value() : ranker(call).numbers();
    if (!all) call.refuse("the rows have no numbers");
    return all;
  }
  if (schema_.features) {
    refuse_beside_features(call, {"count"});
    return field_input(model_, feature(call, false).field());
  }
  const Slot* slot = named_slot(call, Field::Kind::kNumbers);
  const int64_t usual = slot == nullptr ? 1 : slot->width;
  const int64_t count = call.has("count") ? call.integer("count", 1, kWidestSlot) : usual;
  if (slot == nullptr) {
    schema_.fields.push_back({"numbers:" + call.text("name"), Field::Kind::kNumbers, count});
    slot =
        &schema_.slots.emplace_back(Slot{call.text("name"), schema_.fields.size() - 1, 0, count});
  }
  if (count != slot->width) {
    call.refuse(fmt::format("the slot {} has {} numbers", quote(slot->name), slot->width));
  }
  const Value all = field_input(model_, schema_.fields[slot->field].name);
  return count == all.size(1) ? all : ops::slice(all, 1, slot->offset, slot->offset + count);
}

Value Inputs::feature_embedding(const Call& call, const std::string& field) {
  refuse_beside_features(call, {"rows", "padding_id"});
  const Feature& feature =
      *std::ranges::find(schema_.feature_set().features, field, &Feature::field);
  FeatureInputs features(model_, settings_.integer(rank::kWidth));
  return features.rows_of(call.has("name") ? call.layer_name() : "vectors", feature,
                          call.has("width") ? call.integer("width") : features.own_width(feature));
}

Value Inputs::embedding(const Call& call) {
  constexpr double kDeviation = 0.01;
  const Value ids = call.ids("ids");
  const std::string& field = ids.attributes().text("name");
  if (schema_.features) return feature_embedding(call, field);

  const int64_t rows =
      call.has("rows") ? call.integer("rows", 1, kMostRows) : settings_.integer(rank::kRows);
  Weight table{.name = is_criteo_ ? "ids.vectors" : "vectors:" + field.substr(kIdsPrefix.size())};
  if (call.has("name")) table.name = call.layer_name();
  table.shape = {rows, call.has("width") ? call.integer("width") : settings_.integer(rank::kWidth)};
  table.initializer = Initializer::normal(kDeviation);
  if (call.has("padding_id")) table.padding_id = call.integer("padding_id", 0, rows - 1);
  if (std::ranges::find(schema_.slots, schema_.field_index(field), &Slot::field)->is_list) {
    if (table.padding_id) call.refuse("padding_id needs ids that were read with a count");
    table.padding_id = kNoId;
  }
  return nn::embedding(table, ids);
}

Value Inputs::whole_row(const Call& call) {
  const std::string& name = call.name();
  rank::Ranker row = ranker(call);
  FeatureInputs* features = row.features();
  if (name == "inputs.flat") return row.flat();
  if (name == "inputs.fields") return features ? features->fields() : row.fields().vectors;
  if (name == "inputs.linear") return features ? features->linear() : row.fields().first_order;
  if (name != "inputs.id_fields") return {};
  const Value vectors = row.id_fields();
  if (!vectors) call.refuse("the rows have no ids");
  return vectors;
}

void Inputs::bound_ids() {
  const Graph& graph = model_.graph;
  for (NodeId id = 0; is_named_ && id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (!node.is("lookup")) continue;
    const std::string& name = graph.node(node.inputs[0]).attributes.text("name");
    uint64_t& count = schema_.fields[schema_.field_index(name)].id_count;
    count = std::min<uint64_t>(count, graph.weight(node.attributes.text("table")).shape[0].size);
  }
}

}  // namespace scull::own
