#include "scull/base/text.h"

#include <fast_float/fast_float.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>

namespace scull {
namespace {

std::string_view without_plus(std::string_view text) {
  return text.size() > 1 && text[0] == '+' && text[1] != '-' ? text.substr(1) : text;
}

}  // namespace

size_t printable_size(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead < 0x7f ? 1 : 0;
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return 0;
  uint32_t code = lead & (0x7f >> size);
  for (const char c : text.substr(1, size - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kLeast{0, 0, 0xa1, 0x800, 0x10000};
  const auto within = [code](uint32_t first, uint32_t last) {
    return code >= first && code <= last;
  };
  // Spaces, marks of direction and the like cannot be seen, or disturb what stands around them.
  const bool is_hidden =
      within(0x2000, 0x200f) || within(0x2028, 0x202f) || within(0x2060, 0x206f) || code == 0xfeff;
  const bool is_character = code >= kLeast[size] && code <= 0x10ffff && !within(0xd800, 0xdfff) &&
                            !within(0xfffe, 0xffff);
  return is_character && !is_hidden ? size : 0;
}

std::string_view trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string quoted = "'";
  for (size_t shown = 0; !text.empty() && shown < kLongest; ++shown) {
    const size_t size = printable_size(text);
    quoted += size == 0 ? fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]))
                        : std::string(text.substr(0, size));
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return quoted + (text.empty() ? "'" : "...'");
}

bool one_slip_apart(std::string_view first, std::string_view second) {
  std::string a = to_lower(first);
  std::string b = to_lower(second);
  const auto common = std::ranges::mismatch(a, b).in1 - a.begin();
  a.erase(0, common);
  b.erase(0, common);
  while (!a.empty() && !b.empty() && a.back() == b.back()) {
    a.pop_back();
    b.pop_back();
  }
  const bool swapped = a.size() == 2 && b.size() == 2 && a[0] == b[1] && a[1] == b[0];
  return swapped || (a.size() <= 1 && b.size() <= 1);
}

std::optional<double> parse_real(std::string_view text) {
  text = without_plus(text);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = fast_float::from_chars(std::to_address(text.begin()), end, value);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  text = without_plus(text);
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

std::string with_nulls_for_nan(std::string_view json) {
  std::string mended;
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (!in_string && json.substr(i).starts_with("NaN")) {
      mended += "null";
      i += 2;
      continue;
    }
    mended += json[i];
    if (json[i] == '"') in_string = !in_string;
    if (in_string && json[i] == '\\' && i + 1 < json.size()) mended += json[++i];
  }
  return mended;
}

std::string format_bytes(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.1f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace scull
