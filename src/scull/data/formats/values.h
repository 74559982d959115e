#pragma once

#include <algorithm>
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

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

/// The token at the start of `rest`, which then moves past it. Empty at the end of the line.
inline std::string_view next_token(std::string_view& rest) {
  const auto* begin = std::ranges::find_if_not(rest, is_blank);
  const auto* end = std::find_if(begin, rest.end(), is_blank);
  rest = {end, rest.end()};
  return {begin, end};
}

/// For a list that has filled its `width`, and has another id.
[[noreturn]] void reject_full_list(std::string_view slot, int64_t width);

/// A decimal number that is finite as a float32.
double parse_number(std::string_view text, std::string_view slot);

/// 0 or 1; or, with more than two `classes`, the number of one.
float parse_label(std::string_view text, std::string_view slot, int64_t classes = 2);

/// A decimal integer below `id_count`.
uint64_t parse_id(std::string_view text, uint64_t id_count, std::string_view slot);

}  // namespace scull::formats
