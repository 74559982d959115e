#include "scull/dist/reports.h"

#include "scull/dist/layout.h"

namespace scull::dist {

wire::Position to_wire(const DataPosition& position) {
  wire::Position sent;
  sent.set_file(position.file);
  sent.set_line(position.line);
  sent.set_rows_rejected(position.rows_rejected);
  sent.set_rows_read(position.rows_read);
  sent.set_rows_used(position.rows_used);
  return sent;
}

DataPosition from_wire(const wire::Position& position) {
  return {position.file(), position.line(), position.rows_rejected(), position.rows_read(),
          position.rows_used()};
}

Positions to_wire(const std::vector<DataPosition>& positions) {
  Positions sent;
  for (const DataPosition& position : positions) *sent.Add() = to_wire(position);
  return sent;
}

std::vector<DataPosition> from_wire(const Positions& positions) {
  std::vector<DataPosition> all;
  for (const wire::Position& position : positions) all.push_back(from_wire(position));
  return all;
}

void put_rows(const ScoredRows& rows, wire::StepReport& report) {
  report.set_rows(std::ssize(rows));
  report.mutable_scores()->Add(rows.scores.begin(), rows.scores.end());
  report.mutable_labels()->Add(rows.labels.begin(), rows.labels.end());
  report.mutable_weights()->Add(rows.weights.begin(), rows.weights.end());
  report.mutable_losses()->Add(rows.losses.begin(), rows.losses.end());
  report.mutable_negative_scores()->Add(rows.negative_scores.begin(), rows.negative_scores.end());
  report.set_loss_sum(rows.loss_sum);
}

ScoredRows rows_of(const wire::StepReport& report, const Model& model) {
  return {.scores = span_of(report.scores()),
          .labels = span_of(report.labels()),
          .weights = span_of(report.weights()),
          .losses = span_of(report.losses()),
          .loss_sum = report.loss_sum(),
          .negative_scores = span_of(report.negative_scores()),
          .is_own_loss = model.has_own_loss,
          .tasks = static_cast<size_t>(report.labels_size() / report.rows())};
}

void add_rows(const wire::StepReport& more, wire::StepReport& report) {
  const int64_t rows = report.rows() + more.rows();
  const double loss_sum = report.loss_sum() + more.loss_sum();
  report.MergeFrom(more);
  report.set_rows(rows);
  report.set_loss_sum(loss_sum);
}

void sum_staleness(const wire::News& more, wire::News& total) {
  total.set_staleness_count(total.staleness_count() + more.staleness_count());
  total.set_staleness_sum(total.staleness_sum() + more.staleness_sum());
  total.set_most_staleness(std::max(total.most_staleness(), more.most_staleness()));
}

void Inbox::add(wire::News& news) {
  const std::scoped_lock lock(mutex_);
  for (wire::StepReport& report : *news.mutable_reports()) reports_.push_back(std::move(report));
  sum_staleness(news, totals_);
}

bool Inbox::is_empty() const {
  const std::scoped_lock lock(mutex_);
  return reports_.empty();
}

std::vector<wire::StepReport> Inbox::take(bool all) {
  const std::scoped_lock lock(mutex_);
  std::vector<wire::StepReport> taken;
  for (; !reports_.empty() && (all || taken.empty()); reports_.pop_front()) {
    taken.push_back(std::move(reports_.front()));
  }
  return taken;
}

wire::News Inbox::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace scull::dist
