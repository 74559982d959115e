#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/data/column_sample.h"
#include "scull/data/features.h"

/// Guesses at what columns mean. docs/features.md lists the rules.
namespace scull {

struct LabelGuess {
  Label label;
  /// Why, as a phrase.
  std::string reason;
  /// For each row a number that goes with the label, or NaN.
  std::vector<double> targets;
};

/// Throws an `InputError` if the column cannot be a label, or not for that task.
LabelGuess guess_label(const SampledColumn& column, char decimal, std::optional<Task> task);

struct ColumnGuess {
  /// Nothing for a column to leave out.
  std::optional<Feature> feature;
  int64_t min_count = 1;
  std::string reason;
  /// The ids that the sample has for its table.
  int64_t distinct_ids = 0;
  /// Words in a column of numbers, which stand for no value.
  std::vector<std::string> missing_marks;
};

/// One for each of the sample's columns.
std::vector<ColumnGuess> guess_columns(const ColumnSample& sample, const LabelGuess& label);

}  // namespace scull
