#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace scull {

inline constexpr std::string_view kUtf8Bom = "\xEF\xBB\xBF";

inline std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with(kUtf8Bom) ? kUtf8Bom.size() : 0);
}

/// The text before the next separator, or else all of it. `rest` moves past both.
inline std::string_view next_part(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

/// Without leading and trailing spaces, tabs and line ends.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// The bytes of the first character of a text that is not empty, or 0 unless that is valid UTF-8
/// and can be seen.
size_t printable_size(std::string_view text);

/// A user's text, made safe for a message: in quotes, shortened, with control bytes escaped.
std::string quote(std::string_view text);

/// Whether the two differ only in letter case and one inserted, dropped, changed or swapped letter.
bool one_slip_apart(std::string_view first, std::string_view second);

/// The whole of `text` as a decimal number, or nothing. NaN and infinity count as numbers.
std::optional<double> parse_real(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

/// Python writes NaN where JSON has null.
std::string with_nulls_for_nan(std::string_view json);

std::string format_bytes(double bytes);
/// `m:ss`, or `h:mm:ss`.
std::string format_duration(double seconds);

}  // namespace scull
