#pragma once

#include <string>
#include <unordered_map>

#include "scull/data/features.h"

namespace scull {

inline constexpr size_t kMostClasses = 1000;

/// Turns the text of labels into numbers.
class LabelEncoder {
 public:
  explicit LabelEncoder(const Label& label);

  /// The text is not missing. Throws `BadRow`. Until classes are fitted, each is number 0.
  float encode(std::string_view text, char decimal) const {
    if (takes_usual_ && text.size() == 1 && (text[0] == '0' || text[0] == '1')) {
      return text[0] == '1' ? 1 : 0;
    }
    return encode_any(text, decimal);
  }

 private:
  float encode_any(std::string_view text, char decimal) const;

  Label label_;
  bool takes_usual_ = false;
  std::unordered_map<std::string, float> by_class_;
};

/// A binary label that needs no explaining: a number from 0 to 1, -1, or a word for true or false.
std::optional<double> usual_label(std::string_view text, char decimal = '.');

}  // namespace scull
