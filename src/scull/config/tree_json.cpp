#include "scull/config/tree_json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "scull/base/json_text.h"
#include "scull/base/text.h"

namespace scull {
namespace {

using json = nlohmann::ordered_json;

json to_json(const ConfigNode& node);

json scalar_to_json(const std::string& text) {
  const std::string word = to_lower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  std::string digits = text;
  if (!digits.starts_with('_')) std::erase(digits, '_');  // YAML 1.1 allows 1_000_000.
  if (const std::optional<int64_t> whole = parse_integer(digits)) return *whole;
  const std::optional<double> real = parse_real(digits);
  return real && std::isfinite(*real) ? json(*real) : json(text);
}

json map_to_json(const ConfigNode& map) {
  json all = json::object();
  const auto set = [&](const ConfigNode& leaf) {
    json* place = &all;
    for (const std::string_view name : split(leaf.key, '.')) {
      if (!place->is_object()) *place = json::object();
      place = &(*place)[std::string(name)];
    }
    *place = to_json(leaf);
  };
  const std::vector<ConfigNode> leaves = flatten(map);
  for (const ConfigNode& leaf : leaves) set(leaf);
  // A file may spell a key with dots, after the section that an override went into.
  for (const ConfigNode& leaf : leaves) {
    if (leaf.origin == kCommandLine) set(leaf);
  }
  return all;
}

json to_json(const ConfigNode& node) {
  if (node.kind == ConfigNode::Kind::kNull) return nullptr;
  if (node.kind == ConfigNode::Kind::kMap) return map_to_json(node);
  if (node.kind == ConfigNode::Kind::kScalar) {
    return node.is_quoted ? json(node.text) : scalar_to_json(node.text);
  }
  json items = json::array();
  for (const ConfigNode& item : node.children) items.push_back(to_json(item));
  return items;
}

}  // namespace

std::string config_to_json(const ConfigNode& node) { return json_text(to_json(node)); }

}  // namespace scull
