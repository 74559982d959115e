#include "scull/data/formats/values.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "scull/base/text.h"

namespace scull::formats {

void reject_full_list(std::string_view slot, int64_t width) {
  reject(slot,
         "it has more than {} ids. The limit is {}, or in a stream the longest list that the model "
         "was trained on",
         width, kWidestFeature);
}

double parse_number(std::string_view text, std::string_view slot) {
  const std::optional<double> number = parse_real(text);
  if (!number) reject(slot, "{} is not a number", quote(text));
  if (std::isnan(*number) || std::abs(*number) > std::numeric_limits<float>::max()) {
    reject(slot, "{} is not a finite float32 number", quote(text));
  }
  return *number;
}

float parse_label(std::string_view text, std::string_view slot, int64_t classes) {
  const double label = parse_real(text).value_or(-1);
  if (label == 0) return 0;
  if (label == 1 ||
      (label > 1 && label < static_cast<double>(classes) && label == std::floor(label))) {
    return static_cast<float>(label);
  }
  if (classes <= 2) reject(slot, "the label must be 0 or 1, but is {}", quote(text));
  reject(slot, "the class must be from 0 to {}, but is {}", classes - 1, quote(text));
}

uint64_t parse_id(std::string_view text, uint64_t id_count, std::string_view slot) {
  const bool is_negative = text.starts_with('-');
  const std::string_view digits = is_negative || text.starts_with('+') ? text.substr(1) : text;
  uint64_t id = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), id);
  if (digits.empty() || result.ptr != digits.data() + digits.size()) {
    reject(slot, "the id {} is not a whole number", quote(text));
  }
  if (result.ec != std::errc() || id >= id_count || (is_negative && id != 0)) {
    reject(slot,
           "the id {} is outside the table, which has the ids 0 to {}. See "
           "hyper_parameters.sparse_feature_number, or whichever key sizes this model's tables",
           quote(text), id_count - 1);
  }
  return id;
}

}  // namespace scull::formats
