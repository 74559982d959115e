#include "scull/engine/run_report/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace scull::html {
namespace {

/// The bytes of the character that starts the text; 0 if it is ill-formed or a control character.
size_t printable_length(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeastByLength{0, 0, 0xa0, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return (lead >= ' ' && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kLeastByLength[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

std::string cells(std::string_view tag, const std::vector<std::string>& texts,
                  size_t text_columns) {
  std::string markup;
  for (size_t column = 0; column < texts.size(); ++column) {
    markup += fmt::format("<{0}{1}>{2}</{0}>", tag, column < text_columns ? " class=\"text\"" : "",
                          escape(texts[column]));
  }
  return markup;
}

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) {
      escaped += "\uFFFD";
    } else if (text.substr(0, 1).find_first_of("&<>\"'") == 0) {
      escaped += fmt::format("&#{};", int{text[0]});
    } else {
      escaped += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

std::string number(double value) {
  if (std::isnan(value)) return "\u2013";
  const double size = std::abs(value);
  if (size >= 1e4 && size < 1e15) return count(std::llround(value));
  return size == 0 || (size >= 0.01 && size < 10) ? fmt::format("{:.4f}", value)
                                                  : fmt::format("{:.5g}", value);
}

std::string count(int64_t value) {
  std::string digits = std::to_string(value);
  for (int64_t at = std::ssize(digits) - 3; at > (value < 0 ? 1 : 0); at -= 3) {
    digits.insert(at, ",");
  }
  return digits;
}

std::string Table::markup() const {
  std::string page = "<div class=\"table\"><table>\n<tr>" + cells("th", header, text_columns) +
                     (bars.empty() ? "</tr>\n" : "<th></th></tr>\n");
  for (size_t row = 0; row < rows.size(); ++row) {
    page += "<tr>" + cells("td", rows[row], text_columns);
    if (!bars.empty()) {
      page += fmt::format(R"(<td class="bar"><div style="width:{:.1f}%"></div></td>)",
                          bars[row] > 0 ? 100 * bars[row] : 0);
    }
    page += "</tr>\n";
  }
  return page + "</table></div>\n";
}

}  // namespace scull::html
