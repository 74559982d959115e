#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scull/config/tree.h"

namespace scull {

/// One config key, declared once. Parsing, checks, the comparison with an earlier run and the
/// reference page all come from this.
struct Key {
  enum class Type : uint8_t { kFlag, kInteger, kReal, kText, kChoice, kIntegers, kTexts, kAny };
  enum class Role : uint8_t {
    kShapesWeights,  // A run cannot resume under another value.
    kOperational,    // Free to change between a run and its resumption.
    kNoEffect,       // Accepted, with a warning.
    kUnavailable,    // An error, unless it is false, empty or at its default.
  };

  std::string_view name;
  Type type = Type::kAny;
  Role role = Role::kShapesWeights;
  /// As YAML. Empty means that the key has no value unless it is given.
  std::string_view fallback;
  /// The bounds of a number, or of each number in a list; both included.
  double least = 0;
  double most = 1e15;
  /// For `kChoice`: the words, in lower case, separated by spaces. Any case is accepted.
  std::string_view choices;
  /// For `kUnavailable`, the missing feature as a noun phrase. Otherwise whole sentences.
  std::string_view help;
};

/// `std::monostate` is a key without a value.
using Setting = std::variant<std::monostate, bool, int64_t, double, std::string,
                             std::vector<int64_t>, std::vector<std::string>>;

/// Throws an `InputError` with the node's origin if the type or range is wrong.
Setting parse_setting(const Key& key, const ConfigNode& node);

/// One spelling per value, fit to compare and to save.
std::string to_string(const Setting& setting);

/// A Markdown table of the keys with their types, defaults and meanings.
std::string markdown_table(const std::vector<Key>& keys);

}  // namespace scull
