#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scull/data/reader_spec.h"

/// What the text of one cell means. Saved models depend on the keys, which must never change.
namespace scull {

std::vector<std::string> usual_missing_marks();

/// The cells that stand for no value.
class MissingMarks {
 public:
  explicit MissingMarks(const ColumnOptions& options);

  bool contains(std::string_view text) const {
    return text.empty() || (first_bytes_[static_cast<uint8_t>(text[0])] && is_listed(text));
  }

 private:
  bool is_listed(std::string_view text) const;

  std::vector<std::string> marks_;
  std::bitset<256> first_bytes_;
};

/// The one spelling of an id: a whole number loses a fraction of zeros, as in `260.0`.
std::string_view plain_id(std::string_view text, char decimal = '.');

/// A whole number from 0 to 2^64-1, without leading zeros, is its own key. Any other text is
/// hashed. Throws `BadRow` for an id that a spreadsheet has rounded.
uint64_t id_key(std::string_view text, char decimal = '.');

/// A number with a decimal point or comma and perhaps groups of thousands, a currency's sign or a
/// percent sign; or a word for true or false. `decimal` is as in `FileLayout`. Throws `BadRow` if
/// it takes that to tell and it is 0.
std::optional<double> read_number(std::string_view text, char decimal);

/// Whether the text is a number when `decimal` is its decimal mark.
bool is_number_with(std::string_view text, char decimal);

/// 1 for yes, true and their like; 0 for their opposites.
std::optional<double> truth_of(std::string_view text);

/// The one spelling of a class: as `plain_id`, in lower case and without a final full stop.
std::string plain_class(std::string_view text);

/// A number as it is, or an ISO 8601 date or time as seconds since 1970, in UTC unless it has an
/// offset.
std::optional<double> read_time(std::string_view text);

/// An id that sorts as the time does.
uint64_t time_key(double time);
double time_of(uint64_t key);

}  // namespace scull
