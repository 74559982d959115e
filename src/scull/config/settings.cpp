#include "scull/config/settings.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/hash.h"
#include "scull/base/text.h"

namespace scull {
namespace {

Setting default_of(const Key& key) {
  return parse_setting(key, parse_yaml(std::string(key.fallback), "default"));
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

Settings::Settings(const ConfigNode& root, const std::vector<Key>& keys) {
  for (const Key& key : keys) entries_.emplace(key.name, Entry{key, default_of(key)});
  std::vector<ConfigNode> nodes = flatten(root);
  // A file may spell a key with dots, beside the section that an override went into.
  std::ranges::stable_partition(nodes,
                                [](const auto& node) { return node.origin != kCommandLine; });
  for (const ConfigNode& node : nodes) {
    if (const auto found = entries_.find(node.key); found != entries_.end()) {
      assign(found->second, node);
    } else {
      note_unknown(node);
    }
  }
}

void Settings::assign(Entry& target, const ConfigNode& node) {
  const Key& key = target.key;
  Setting value = parse_setting(key, node);
  if (std::holds_alternative<std::monostate>(value)) return;
  if (key.role == Key::Role::kUnavailable && value != default_of(key) && value != Setting(false)) {
    fail(
        "{}: {} needs {}, which this version of Scull does not have. Remove the key to run "
        "without it",
        node.origin, key.name, key.help);
  }
  // A section comes here once for each of its values.
  if (key.role == Key::Role::kNoEffect) idle_.merge({.without_effect = {std::string(key.name)}});
  target.value = std::move(value);
  target.origin = node.origin;
  if (key.type == Key::Type::kAny) target.node = node;
}

void Settings::note_unknown(const ConfigNode& node) {
  std::string hint;
  for (const auto& [name, declared] : entries_) {
    if (name.starts_with(node.key + ".")) {
      if (node.kind == ConfigNode::Kind::kNull) return;
      fail("{}: {} must be a section with keys such as {}, but is {}", node.origin, node.key,
           last_part(name),
           node.kind == ConfigNode::Kind::kScalar ? "a single value" : node.describe());
    }
    if (node.key.starts_with(std::string(name) + ".")) {
      // A section where a value belongs: wrong, unless the key takes anything.
      assign(entries_.at(name), {.kind = ConfigNode::Kind::kMap, .origin = node.origin});
      return;
    }
    // Any two-letter name is one slip away from another.
    if (last_part(name).size() > 2 && one_slip_apart(node.key, name)) {
      fail("{}: unknown key {}. Did you mean {}?", node.origin, quote(node.key), name);
    }
    if (last_part(node.key) == last_part(name) && declared.key.role != Key::Role::kNoEffect) {
      hint = fmt::format("; is {} meant?", name);
    }
  }
  idle_.unknown.push_back(fmt::format("{} ({}{})", quote(node.key), node.origin, hint));
}

const Settings::Entry& Settings::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  SCULL_ASSERT(found != entries_.end());
  return found->second;
}

bool Settings::has(std::string_view name) const {
  return !std::holds_alternative<std::monostate>(entry(name).value);
}

void Settings::attach(std::string_view name, File file) {
  Entry& target = entries_.at(name);
  target.value = "a file with the checksum " + Checksum::of(file.text);
  target.file = std::move(file);
}

const ConfigNode* Settings::node(std::string_view name) const {
  return has(name) && entry(name).value != Setting(false) ? &entry(name).node : nullptr;
}

std::string Settings::where(std::string_view name) const {
  return given(name) ? fmt::format("{}: {}", origin(name), name) : std::string(name);
}

std::map<std::string, std::string> Settings::resolved(Key::Role role) const {
  std::map<std::string, std::string> values;
  for (const auto& [name, declared] : entries_) {
    if (declared.key.role == role) values.emplace(name, to_string(declared.value));
  }
  return values;
}

void IdleKeys::merge(const IdleKeys& other) {
  for (const auto kind : {&IdleKeys::without_effect, &IdleKeys::unknown}) {
    for (const std::string& key : other.*kind) {
      if (std::ranges::count(this->*kind, key) == 0) (this->*kind).push_back(key);
    }
  }
}

std::vector<std::string> IdleKeys::warnings() const {
  std::vector<std::string> lines;
  if (!without_effect.empty())
    lines.push_back("these keys have no effect: " + join(without_effect));
  if (!unknown.empty()) lines.push_back("these keys are unknown and ignored: " + join(unknown));
  return lines;
}

}  // namespace scull
