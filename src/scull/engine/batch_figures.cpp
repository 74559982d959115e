#include "scull/engine/batch_figures.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "scull/engine/metrics/exact_auc.h"

namespace scull {
namespace {

/// PaddleRec gives an AUC of 0 until both classes have occurred.
double or_zero(double value) { return std::isnan(value) ? 0 : value; }

}  // namespace

std::string Figure::text() const { return fmt::format("[{:.6f}]", fmt::join(values, " ")); }

std::vector<Figure> headline_figures(const RunningMetrics& metrics, double headline,
                                     const MetricValues& exact) {
  if (metrics.tasks().empty() && metrics.headline_name() != "loss") {
    return {{std::string(metrics.headline_name()), {or_zero(headline)}}};
  }
  const auto is_special = [](char c) {
    return static_cast<unsigned char>(c) < ' ' ||
           std::string_view("\"\\{}").find(c) != std::string_view::npos;
  };
  std::vector<Figure> figures;
  for (size_t task = 0; task < metrics.tasks().size(); ++task) {
    const RunningMetrics& own = metrics.of_tasks()[task];
    std::string name = task_metric(own.headline_name(), metrics.tasks()[task]);
    const double value = exact.contains(name) ? exact.at(name) : own.headline();
    std::ranges::replace_if(name, is_special, '_');
    figures.push_back({std::move(name), {or_zero(value)}});
  }
  return figures;
}

BatchFigures::BatchFigures(const RunningMetrics& metrics, const PassLog& log)
    : metrics_(metrics), log_(log), recent_(std::max<int64_t>(log.auc_batches, 1)) {}

void BatchFigures::add(const ScoredRows& rows) {
  last_ = (last_ + 1) % recent_.size();
  Kept& kept = recent_[last_];
  kept.scores.assign(rows.scores.begin(), rows.scores.end());
  kept.labels.assign(rows.labels.begin(), rows.labels.end());
  kept.weights.assign(rows.weights.begin(), rows.weights.end());
  last_loss_ = rows.loss_sum / static_cast<double>(rows.size());
}

double BatchFigures::recent_auc(size_t task) const {
  const size_t tasks = std::max<size_t>(metrics_.tasks().size(), 1);
  ExactAuc auc;
  for (const Kept& kept : recent_) {
    for (size_t at = task; at < kept.scores.size(); at += tasks) {
      if (kept.labels[at] == kUnknownLabel) continue;
      auc.add(kept.scores[at], kept.labels[at],
              kept.weights.empty() ? 1 : kept.weights[at / tasks]);
    }
  }
  return auc.finish();
}

void BatchFigures::add_headlines(double value, const MetricValues& exact,
                                 std::vector<Figure>& figures) const {
  std::vector<Figure> headlines = headline_figures(metrics_, value, exact);
  for (size_t task = 0; task < headlines.size(); ++task) {
    Figure& figure = headlines[task];
    for (char& letter :
         std::span(figure.name).first(std::min(figure.name.find('_'), figure.name.size()))) {
      letter = static_cast<char>(std::toupper(letter));
    }
    figures.push_back(figure);
    if (!figure.name.starts_with("AUC")) continue;
    if (log_.auc_batches > 0) figure.values[0] = or_zero(recent_auc(task));
    figures.push_back({"BATCH_" + figure.name, figure.values});
  }
}

std::vector<Figure> BatchFigures::latest() const {
  const std::vector<float>& scores = recent_[last_].scores;
  if (!log_.printed_score.empty()) return {{log_.printed_score, {scores.begin(), scores.end()}}};
  std::vector<Figure> figures;
  add_headlines(metrics_.headline(), {}, figures);
  figures.push_back({"LOSS", {last_loss_}});
  return figures;
}

std::vector<Figure> BatchFigures::overall(double headline, const MetricValues& exact) const {
  std::vector<Figure> figures;
  if (!metrics_.has_values()) return figures;
  add_headlines(headline, exact, figures);
  figures.push_back({"LOSS", {metrics_.mean_loss()}});
  return figures;
}

}  // namespace scull
