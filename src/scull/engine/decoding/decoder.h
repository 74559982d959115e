#pragma once

#include <memory>
#include <vector>

#include "scull/engine/output_plan.h"

namespace scull {

/// A target's numbers, among which that of other words never is.
using Decoded = std::vector<int64_t>;

/// Finds each row's best target.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// `rows` starts with the model's fields, up to the target.
  virtual std::vector<Decoded> decode(const Batch& rows) = 0;
};

struct BeamOptions {
  int64_t width = 4;
  /// A finished target's log-probability is divided by its length, with its end, to this power.
  double length_penalty = 1;
};

// The context, the model and the store must outlive these.

std::unique_ptr<Decoder> make_beam_search(Context& context, const Model& model, const Store& store,
                                          int64_t most_rows, const BeamOptions& options);
std::unique_ptr<Decoder> make_viterbi(Context& context, const Model& model, const Store& store,
                                      int64_t most_rows);

/// Copies one row's fields into a batch of the model's schema, but for the target.
inline void copy_fields(const Batch& from, int64_t from_row, Batch& to, int64_t to_row) {
  for (size_t field = 0; field + 1 < to.columns.size(); ++field) {
    copy_row(from.columns[field], from_row, to.columns[field], to_row);
  }
}

}  // namespace scull
