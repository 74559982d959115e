#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace scull {

/// `fallback` if the variable is not set, or is empty.
inline std::string environment_value(const char* name, std::string_view fallback = {}) {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? std::string_view(value) : fallback);
}

}  // namespace scull
