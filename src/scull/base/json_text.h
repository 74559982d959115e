#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace scull {

/// Bytes that are not UTF-8, which users' names and paths may hold, become U+FFFD. Without an
/// `indent`, the text is one line.
template <typename Json = nlohmann::ordered_json>
std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace scull
