#include "scull/job/key_values.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/remote/any_file_system.h"

namespace scull {

std::string any_path(const Settings& settings, std::string_view key) {
  std::string path = settings.text_or_empty(key);
  check_url(path, settings.where(key));
  return path;
}

std::string local_path(const Settings& settings, std::string_view key) {
  std::string path = settings.text_or_empty(key);
  if (is_url(path)) fail("{} must be a local path", settings.where(key));
  return path;
}

std::vector<std::string> listed_names(const Settings& settings, std::string_view key) {
  if (!settings.has(key)) return {};
  std::vector<std::string> names = settings.texts(key);
  std::erase(names, "");
  return names;
}

bool has_role(const Settings& settings, std::string_view key, Key::Role role) {
  return settings.resolved(role).contains(std::string(key));
}

Settings item_settings(const ConfigNode& item, const std::vector<Key>& keys,
                       std::string_view noun) {
  Settings settings(item, keys);
  for (const ConfigNode& child : item.children) {
    if (std::ranges::count(keys, child.key, &Key::name) > 0) continue;
    fail("{}: a {} has no key {}. docs/config.md lists those that it has", child.origin, noun,
         quote(child.key));
  }
  return settings;
}

}  // namespace scull
