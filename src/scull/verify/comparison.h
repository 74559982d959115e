#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "scull/checkpoint/manifest.h"
#include "scull/engine/context.h"
#include "scull/engine/indexed_batch.h"
#include "scull/engine/metrics/measurement.h"
#include "scull/engine/report.h"

/// Scores the same rows in several ways, and measures each way.
namespace scull::verify {

struct ScoreSource {
  std::string name;
  /// `Schema::score_width` for each row, valid until the next call of any source.
  std::function<std::span<const float>(const IndexedBatch&)> score;
  /// The position of an earlier source to compare it with, besides the first.
  size_t baseline = 0;
};

/// The largest between two sources' scores. It is infinite for a row that is invalid.
struct Difference {
  double size = 0;
  /// The first row that has it, counted from 1.
  int64_t row = 0;
};

struct Outcome {
  std::string name;
  /// Empty if a row is invalid, or if the rows have no labels.
  Measured measured;
  /// From the first source, and from this one's baseline.
  Difference difference;
  Difference from_baseline;
  /// Rows whose score is not finite, or is no probability where it has to be one.
  int64_t invalid_rows = 0;
};

struct Comparison {
  Task task = Task::kBinary;
  int64_t rows = 0;
  int64_t rows_rejected = 0;
  /// The largest magnitude among the first source's scores.
  double largest_score = 0;
  std::vector<Outcome> outcomes;

  /// Of one outcome, without the model and the time.
  Report report(size_t outcome) const;
};

/// The data with its slots bound. Its labels are not read if it starts with rows that have none,
/// which cannot be told of a stream.
LoaderOptions rows_to_compare(Context& context, const Manifest& manifest, const DataPass& data);

/// One pass, in which each batch goes to the sources in order. Every loss is worked out from the
/// scores, so that all sources are measured alike.
Comparison compare(Context& context, LoaderOptions rows, const DataPass& data,
                   std::vector<TableGroup> table_groups, const std::vector<ScoreSource>& sources);

}  // namespace scull::verify
