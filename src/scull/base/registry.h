#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scull/base/error.h"

namespace scull {

/// All things of one kind (operators, formats, models), by their `name`. Each adds itself from its
/// own file while the program starts; after that the registry is only read, from any thread.
template <typename Entry>
class Registry {
 public:
  /// The reference stays valid for the life of the program.
  static const Entry& add(const Entry& entry) {
    const auto [position, is_new] = entries().emplace(entry.name, entry);
    SCULL_ASSERT(is_new);
    return position->second;
  }

  static const Entry* find(std::string_view name) {
    const auto position = entries().find(name);
    return position == entries().end() ? nullptr : &position->second;
  }

  /// In alphabetical order.
  static std::vector<std::string> names() {
    std::vector<std::string> all;
    for (const auto& entry : entries()) all.push_back(entry.first);
    return all;
  }

 private:
  static std::map<std::string, Entry, std::less<>>& entries() {
    static std::map<std::string, Entry, std::less<>> instance;
    return instance;
  }
};

/// At namespace scope, adds entries that nothing needs to refer to.
template <typename Entry>
struct Registration {
  Registration(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) Registry<Entry>::add(entry);
  }
};

}  // namespace scull
