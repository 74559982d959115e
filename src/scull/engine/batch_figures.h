#pragma once

#include <string>
#include <vector>

#include "scull/engine/metrics/running_metrics.h"
#include "scull/job/job.h"

namespace scull {

struct Figure {
  std::string name;
  std::vector<double> values;

  /// Such as `[0.500000 0.250000]`, as NumPy prints an array.
  std::string text() const;
};

/// What a log shows before the loss: the headline, with that value, unless it is the loss. Of
/// several tasks, each one's, such as `auc_income`: from `exact` if that has it. The names need no
/// escaping in a log or in JSON.
std::vector<Figure> headline_figures(const RunningMetrics& metrics, double headline,
                                     const MetricValues& exact);

/// What PaddleRec 1.8 reports of each batch, under its names.
class BatchFigures {
 public:
  /// Both must outlive it.
  BatchFigures(const RunningMetrics& metrics, const PassLog& log);

  /// Call it with each batch, once the metrics have it.
  void add(const ScoredRows& rows);

  std::vector<Figure> latest() const;
  /// For the end of the pass, with the final value of the metrics' headline. `exact` is as for
  /// `headline_figures`.
  std::vector<Figure> overall(double headline, const MetricValues& exact) const;

 private:
  struct Kept {
    std::vector<float> scores;
    std::vector<float> labels;
    std::vector<float> weights;
  };

  void add_headlines(double value, const MetricValues& exact, std::vector<Figure>& figures) const;
  double recent_auc(size_t task) const;

  const RunningMetrics& metrics_;
  const PassLog& log_;
  std::vector<Kept> recent_;  // A ring, which always has the last batch.
  size_t last_ = 0;
  double last_loss_ = 0;
};

}  // namespace scull
