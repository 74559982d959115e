#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scull/base/stopwatch.h"
#include "scull/engine/batch_figures.h"
#include "scull/engine/metrics/running_metrics.h"
#include "scull/job/job.h"

namespace scull {

/// Whether its rows have no label, so that all count as matches.
inline bool has_only_matches(const Model& model) {
  return model.has_own_loss && model.schema.label().column.empty();
}

/// Reports one pass on standard error: a bar on a terminal, and elsewhere lines in PaddleRec's
/// form.
class Progress {
 public:
  struct Options {
    /// Starts each report, such as `epoch: 2`.
    std::string label;
    /// A line every this many batches; 0 for every few seconds.
    int64_t print_interval = 0;
    /// The passes that follow this one. They count towards the time left.
    int64_t later_passes = 0;
    /// Null for a pass without labels.
    const RunningMetrics* metrics = nullptr;
    PassLog log;
    bool is_training = false;
    /// The epoch's number, or the name of the model that is scored.
    std::string epoch;
    /// Whether all rows are meant to have one label, so that an undefined AUC is no news.
    bool has_only_matches = false;
  };

  struct Step {
    int64_t batch_id = 0;
    int64_t rows = 0;
    double loss_sum = 0;
    std::optional<double> fraction_done;
    /// Needed together with the metrics.
    const ScoredRows* scored = nullptr;
  };

  explicit Progress(Options options);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Call when a batch has arrived, and again when it is done with.
  void batch_read(std::optional<double> seconds_reading = std::nullopt);
  void batch_done(const Step& step);
  /// Call after other work between batches, which would otherwise count as waiting for data.
  void resume_waiting() { waiting_.restart(); }

  /// Of the last batch. Only a pass with metrics, in the style of runners, has them.
  std::vector<Figure> figures() const {
    return figures_ ? figures_->latest() : std::vector<Figure>();
  }

  /// Logs the pass's last line, with the final value of the metrics' headline. `exact` is as for
  /// `headline_figures`.
  void finish(double headline, const MetricValues& exact = {}) const;

 private:
  std::string time_left(const Step& step) const;
  void draw_bar(const Step& step, int columns) const;
  bool is_line_due(const Step& step) const;
  std::string epoch_line(const Step& step) const;
  std::string runner_line(const Step& step) const;

  Options options_;
  bool on_terminal_;
  std::optional<BatchFigures> figures_;
  Stopwatch pass_;
  int64_t rows_ = 0;
  // After the first batch. Earlier work, in a resumed run, must not count towards the rate.
  std::optional<double> first_fraction_;
  double first_seconds_ = 0;

  Stopwatch since_report_;
  Stopwatch waiting_;
  double pass_reader_seconds_ = 0;
  double reader_seconds_ = 0;  // These three cover the time since the last report.
  int64_t recent_batches_ = 0;
  int64_t recent_rows_ = 0;
};

/// Logs the operators from the slowest to the quickest.
void log_profile(std::vector<OperatorTime> times);

}  // namespace scull
