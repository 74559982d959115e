#pragma once

#include <string_view>

#include "scull/base/text.h"
#include "scull/data/formats/values.h"

/// What the formats of PaddleRec's multi-task models share: cells between commas, without quotes.
namespace scull::formats {

/// Counted from 0. Empty beyond the last.
inline std::string_view cell_at(std::string_view line, int64_t position) {
  for (; position > 0 && !line.empty(); --position) next_part(line, ',');
  return trim(next_part(line, ','));
}

/// 0 or 1; or nothing, for an unknown label.
inline float parse_task_label(std::string_view cell, std::string_view slot) {
  if (cell == "0" || cell == "1") return cell[0] == '1' ? 1 : 0;
  return trim(cell).empty() ? kUnknownLabel : parse_label(trim(cell), slot);
}

}  // namespace scull::formats
