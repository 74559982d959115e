#pragma once

#include <cstdint>
#include <string_view>

#include "scull/data/format.h"

/// Single values, as every text format reads them. `slot` only serves the message of a `BadRow`.
namespace scull::formats {

template <typename... Args>
[[noreturn]] void reject(std::string_view slot, fmt::format_string<Args...> format,
                         Args&&... args) {
  throw BadRow(fmt::format("slot {}: {}", slot, fmt::format(format, std::forward<Args>(args)...)));
}

/// A decimal number that is finite as a float32.
double parse_number(std::string_view text, std::string_view slot);

/// 0 or 1.
float parse_label(std::string_view text, std::string_view slot);

/// A decimal integer below `id_count`.
uint64_t parse_id(std::string_view text, uint64_t id_count, std::string_view slot);

}  // namespace scull::formats
