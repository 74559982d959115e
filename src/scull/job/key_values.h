#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scull/config/settings.h"

/// Ways to read a key that several parts of a config share. Each fault is an `InputError` with the
/// key's line.
namespace scull {

/// A local or a remote path; empty if the key has no value.
std::string any_path(const Settings& settings, std::string_view key);

/// Likewise, but it throws for a URL, which would otherwise become a local folder.
std::string local_path(const Settings& settings, std::string_view key);

/// The texts of a list that are not empty.
std::vector<std::string> listed_names(const Settings& settings, std::string_view key);

/// Whether the key is declared with that role. Other models' keys are declared without effect.
bool has_role(const Settings& settings, std::string_view key, Key::Role role);

/// For an item of a list, where an unknown key is an error. `noun` says what the item is.
Settings item_settings(const ConfigNode& item, const std::vector<Key>& keys, std::string_view noun);

}  // namespace scull
