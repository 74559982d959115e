#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "scull/data/loader_options.h"
#include "scull/dist/wire.pb.h"
#include "scull/engine/metrics/totals.h"
#include "scull/models/model.h"

/// How workers tell the chief of their batches. Each row's score and label travel, so the chief
/// measures exactly what one process would.
namespace scull::dist {

using Positions = google::protobuf::RepeatedPtrField<wire::Position>;

wire::Position to_wire(const DataPosition& position);
DataPosition from_wire(const wire::Position& position);
Positions to_wire(const std::vector<DataPosition>& positions);
std::vector<DataPosition> from_wire(const Positions& positions);

void put_rows(const ScoredRows& rows, wire::StepReport& report);
/// Valid while the report is.
ScoredRows rows_of(const wire::StepReport& report, const Model& model);
/// Appends the rows of `more`.
void add_rows(const wire::StepReport& more, wire::StepReport& report);

void sum_staleness(const wire::News& more, wire::News& total);

/// Where the ledger's news wait for the chief. Safe to share between threads.
class Inbox {
 public:
  void add(wire::News& news);

  bool is_empty() const;
  /// The oldest report, or all.
  std::vector<wire::StepReport> take(bool all);
  /// Of all news so far, with no reports.
  wire::News totals() const;

 private:
  mutable std::mutex mutex_;
  std::deque<wire::StepReport> reports_;
  wire::News totals_;
};

}  // namespace scull::dist
