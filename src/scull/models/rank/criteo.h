#pragma once

#include <optional>
#include <vector>

#include "scull/models/model.h"

/// What the ranking models on Criteo's slots have in common.
namespace scull::criteo {

/// The four keys that size the inputs and the table, followed by `own`.
std::vector<Key> keys_with(const std::vector<Key>& own);

/// A key for the widths of a network's hidden layers.
Key layer_sizes_key(std::string_view name, std::string_view fallback, std::string_view help);

inline constexpr std::string_view kHiddenSizes = "hyper_parameters.fc_sizes";
/// The key `kHiddenSizes`.
Key hidden_sizes_key();

inline constexpr std::string_view kLossEpsilon = "hyper_parameters.loss_epsilon";
/// For models whose numbers' weights start at 1. Criteo's numbers are not clipped, so single rows
/// start with logits in the millions, and the exact cross-entropy would let them drown all others.
Key loss_epsilon_key();

RowInputs inputs(const Settings& settings, Model& model);

/// The ids' vectors, drawn from U(1), and the numbers, side by side: [batch, S * D + M].
Value vectors_and_numbers(const Settings& settings, const RowInputs& inputs);

struct FieldStyle {
  /// How many vectors of the configured width each field has.
  int64_t vectors_per_field = 1;
  /// Whether the numbers' weights start at 1 instead of like the tables.
  bool numbers_start_at_one = true;
  std::optional<uint64_t> padding_id;
};

/// Each id and each number as a field with a vector, ids first. A number scales a learnt vector.
struct Fields {
  /// [batch, S + M, vectors_per_field * D].
  Value vectors;
  /// The linear term, with a weight per id and per number: [batch, 1].
  Value first_order;
};

Fields fields(const Settings& settings, const RowInputs& inputs, const FieldStyle& style = {});

}  // namespace scull::criteo
