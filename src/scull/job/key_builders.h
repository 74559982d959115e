#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "scull/config/key.h"

/// Short ways to declare keys.
namespace scull::keys {

using Text = std::string_view;
using enum Key::Role;

struct Bounds {
  double least = 0;
  double most = Key().most;
};

inline constexpr Bounds kBatchSize{1, 1 << 20};
inline constexpr Bounds kThreads{1, 1024};

inline Key flag(Text name, Key::Role role, Text fallback, Text help) {
  return {.name = name, .type = Key::Type::kFlag, .role = role, .fallback = fallback, .help = help};
}

inline Key text(Text name, Key::Role role, Text fallback, Text help) {
  return {.name = name, .type = Key::Type::kText, .role = role, .fallback = fallback, .help = help};
}

inline Key texts(Text name, Key::Role role, Text help) {
  return {.name = name, .type = Key::Type::kTexts, .role = role, .help = help};
}

inline Key integer(Text name, Key::Role role, Text fallback, Bounds bounds, Text help) {
  return {name, Key::Type::kInteger, role, fallback, bounds.least, bounds.most, "", help};
}

inline Key real(Text name, Key::Role role, Text fallback, Bounds bounds, Text help) {
  return {name, Key::Type::kReal, role, fallback, bounds.least, bounds.most, "", help};
}

inline Key choice(Text name, Key::Role role, Text fallback, Text choices, Text help) {
  return {.name = name,
          .type = Key::Type::kChoice,
          .role = role,
          .fallback = fallback,
          .choices = choices,
          .help = help};
}

inline std::vector<Key> without_effect(std::initializer_list<Text> names) {
  std::vector<Key> all;
  for (const Text name : names) all.push_back({.name = name, .role = kNoEffect});
  return all;
}

inline std::vector<Key> joined(std::initializer_list<std::vector<Key>> parts) {
  std::vector<Key> all;
  for (const std::vector<Key>& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace scull::keys
