#include "scull/job/config_for_readers.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "scull/base/json_text.h"
#include "scull/base/text.h"

namespace scull {

bool may_be_secret(const ConfigNode& node) {
  constexpr std::array kNames{"ak", "sk", "token", "pwd", "fs_client", "pipe_command"};
  constexpr std::array kParts{"fs_ugi",       "passw",         "secret",     "credential",
                              "api_key",      "apikey",        "access_key", "auth_token",
                              "access_token", "session_token", "private_key"};
  const std::string key = to_lower(node.key);
  const size_t scheme = node.text.find("://");
  return std::ranges::count(kNames, key.substr(key.rfind('.') + 1)) > 0 ||
         key.find("fs_client.") != std::string::npos ||
         std::ranges::any_of(kParts, [&](auto part) { return key.find(part) != key.npos; }) ||
         (scheme != std::string::npos && node.text.find('@', scheme) != std::string::npos);
}

namespace {

using nlohmann::json;

bool only_says_how_to_run(const ConfigNode& node) {
  constexpr std::array kNames{"threads",         "loader",           "num_workers",
                              "reader_timeout",  "epochs",           "print_interval",
                              "model_save_path", "infer_load_path",  "save_checkpoint_path",
                              "optimizer",       "keep_checkpoints", "early_stopping"};
  return std::ranges::count(kNames, node.key) > 0 || node.key.starts_with("checkpoint_every_");
}

json to_json(const ConfigNode& node, ConfigPart part) {
  if (node.kind == ConfigNode::Kind::kNull) return nullptr;
  if (node.kind == ConfigNode::Kind::kScalar) return (node.is_quoted ? "'" : "=") + node.text;
  json all = node.kind == ConfigNode::Kind::kList ? json::array() : json::object();
  for (const ConfigNode& child : node.children) {
    if (part == ConfigPart::kWithoutSecrets && may_be_secret(child)) continue;
    if (part == ConfigPart::kShapingSamples && only_says_how_to_run(child)) continue;
    (all.is_array() ? all.emplace_back() : all[child.key]) = to_json(child, part);
  }
  return all;
}

std::string spell(const ConfigNode& node) {
  std::vector<std::string> items;
  for (const ConfigNode& child : node.children) {
    if (may_be_secret(child)) continue;
    items.push_back((child.key.empty() ? "" : child.key + ": ") + spell(child));
  }
  return items.empty() ? node.text : "[" + join(items) + "]";
}

}  // namespace

std::string config_for_readers(const ConfigNode& root, ConfigPart part) {
  return json_text(to_json(root, part));
}

std::map<std::string, std::string> keys_left_to_readers(const ConfigNode& root,
                                                        const Settings& settings) {
  const IdleKeys& idle = settings.idle_keys();
  std::map<std::string, std::string> entries;
  for (const ConfigNode& node : flatten(root)) {
    const bool is_unused = node.key.starts_with("hyper_parameters.") &&
                           std::ranges::count(idle.without_effect, node.key) > 0;
    const bool is_unknown = std::ranges::any_of(
        idle.unknown, [&](const std::string& note) { return note.starts_with(quote(node.key)); });
    if ((is_unused || is_unknown) && !may_be_secret(node)) entries[node.key] = spell(node);
  }
  return entries;
}

}  // namespace scull
