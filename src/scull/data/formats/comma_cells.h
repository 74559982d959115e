#pragma once

#include <array>
#include <string_view>

#include "scull/base/text.h"
#include "scull/data/formats/digits.h"
#include "scull/data/formats/values.h"

/// What several of PaddleRec's formats share: cells between commas, without quotes.
namespace scull::formats {

/// Counted from 0. Empty beyond the last.
inline std::string_view cell_at(std::string_view line, int64_t position) {
  for (; position > 0 && !line.empty(); --position) next_part(line, ',');
  return trim(next_part(line, ','));
}

/// The number before the next comma, in a padded line. A short decimal is the quotient of two exact
/// doubles, which rounds as the general parser does.
inline double next_number(std::string_view& rest, std::string_view slot) {
  static constexpr std::array kScales{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};
  static constexpr std::array kSigns{1.0, -1.0};
  if (rest.empty()) return parse_number(rest, slot);
  const char* text = &rest.front();
  const size_t sign = text[0] == '-' ? 1 : 0;
  uint64_t whole = 0;
  const size_t point = sign + read_digits(text + sign, whole);
  if (point > sign && point < sign + 8 && text[point] == '.') {
    uint64_t fraction = 0;
    const int places = read_digits(text + point + 1, fraction);
    const size_t end = point + 1 + places;
    if (places > 0 && end < rest.size() && text[end] == ',') {
      rest.remove_prefix(end + 1);
      const double scale = kScales[places];
      return kSigns[sign] * (static_cast<double>(whole) * scale + static_cast<double>(fraction)) /
             scale;
    }
  }
  return parse_number(trim(next_part(rest, ',')), slot);
}

/// 0 or 1; or nothing, for an unknown label.
inline float parse_task_label(std::string_view cell, std::string_view slot) {
  if (cell == "0" || cell == "1") return cell[0] == '1' ? 1 : 0;
  return trim(cell).empty() ? kUnknownLabel : parse_label(trim(cell), slot);
}

}  // namespace scull::formats
