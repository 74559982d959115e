#include "scull/engine/progress.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "scull/base/log.h"
#include "scull/base/text.h"

namespace scull {
namespace {

std::string headline_text(const RunningMetrics& metrics, double headline, const MetricValues& exact,
                          std::string_view after_name, std::string_view after_value) {
  std::string text;
  for (const Figure& figure : headline_figures(metrics, headline, exact)) {
    text += fmt::format("{}{}{:.6f}{}", figure.name, after_name, figure.values[0], after_value);
  }
  return text;
}

void warn_of_undefined(const RunningMetrics& metrics, double headline) {
  if (metrics.tasks().empty() && std::isnan(headline) && metrics.headline_name() == "auc") {
    log::warn("all rows have the same label, so the AUC is not defined");
  }
  for (size_t task = 0; task < metrics.tasks().size(); ++task) {
    const RunningMetrics& own = metrics.of_tasks()[task];
    if (!std::isnan(own.headline())) continue;
    log::warn("{} for {}, so its {} is not defined",
              own.rows() == 0 ? "no row has a label" : "all rows have the same label",
              quote(metrics.tasks()[task].name), own.headline_name());
  }
}

}  // namespace

Progress::Progress(Options options)
    : options_(std::move(options)), on_terminal_(log::terminal_columns() > 0) {
  if (options_.log.style == PassLog::Style::kRunners && options_.metrics != nullptr) {
    figures_.emplace(*options_.metrics, options_.log);
  }
}

Progress::~Progress() { log::set_status_line(""); }

void Progress::batch_read(std::optional<double> seconds_reading) {
  const double waited = seconds_reading.value_or(waiting_.seconds());
  reader_seconds_ += waited;
  pass_reader_seconds_ += waited;
}

void Progress::batch_done(const Step& step) {
  constexpr double kBarSeconds = 0.1;
  if (figures_) figures_->add(*step.scored);
  const bool is_first = rows_ == 0;
  if (is_first) {
    first_fraction_ = step.fraction_done;
    first_seconds_ = pass_.seconds();
  }
  rows_ += step.rows;
  recent_rows_ += step.rows;
  ++recent_batches_;

  if (on_terminal_ ? is_first || since_report_.seconds() >= kBarSeconds : is_line_due(step)) {
    if (on_terminal_) {
      draw_bar(step, log::terminal_columns());
    } else {
      log::write("INFO", figures_ ? runner_line(step) : epoch_line(step));
    }
    since_report_.restart();
    reader_seconds_ = 0;
    recent_batches_ = recent_rows_ = 0;
  }
  waiting_.restart();
}

bool Progress::is_line_due(const Step& step) const {
  constexpr double kLineSeconds = 10;
  if (options_.print_interval == 0) return since_report_.seconds() >= kLineSeconds;
  // PaddleRec 1.8 leaves out the first batch.
  return step.batch_id % options_.print_interval == 0 && (step.batch_id > 0 || !figures_);
}

std::string Progress::time_left(const Step& step) const {
  if (!step.fraction_done || !first_fraction_ || *step.fraction_done <= *first_fraction_)
    return "?";
  const double per_pass =
      (pass_.seconds() - first_seconds_) / (*step.fraction_done - *first_fraction_);
  return format_duration(per_pass *
                         (1 - *step.fraction_done + static_cast<double>(options_.later_passes)));
}

void Progress::draw_bar(const Step& step, int columns) const {
  std::string line = options_.label;
  std::string figures = fmt::format(" {:.0f} rows/s", static_cast<double>(rows_) / pass_.seconds());
  // Only where it matters, since a terminal is narrow.
  if (const double share = pass_reader_seconds_ / pass_.seconds();
      share >= 0.2 && pass_.seconds() > 1) {
    figures += fmt::format(", {:.0f}% waiting", 100 * share);
  }
  if (step.fraction_done) figures += fmt::format(", {} left", time_left(step));
  if (const RunningMetrics* metrics = options_.metrics; metrics && metrics->has_values()) {
    figures += fmt::format(", {} {:.4f}", metrics->headline_name(), metrics->headline());
  }
  if (step.fraction_done) {
    const int64_t width =
        std::clamp<int64_t>(columns - std::ssize(line) - std::ssize(figures) - 10, 5, 30);
    const auto filled = static_cast<int64_t>(*step.fraction_done * static_cast<double>(width));
    line += fmt::format(" [{}{}] {:3.0f}%", std::string(filled, '#'),
                        std::string(width - filled, '.'), *step.fraction_done * 100);
  } else {
    line += fmt::format(" {} rows,", rows_);
  }
  // A line that wraps could not be erased.
  log::set_status_line((line + figures).substr(0, std::max(columns - 1, 1)));
}

std::string Progress::runner_line(const Step& step) const {
  std::string line =
      options_.is_training ? fmt::format("[Train], epoch: {},", options_.epoch) : "[Infer]";
  line += fmt::format(" batch: {}, time_each_interval: {:.2f}s", step.batch_id,
                      since_report_.seconds());
  for (const Figure& figure : figures())
    line += fmt::format(", {}: {}", figure.name, figure.text());
  return line + fmt::format(", reader_cost: {:.3f}s", reader_seconds_);
}

std::string Progress::epoch_line(const Step& step) const {
  const double seconds = since_report_.seconds();
  const auto batches = static_cast<double>(recent_batches_);
  const auto rows = static_cast<double>(recent_rows_);
  std::string line = fmt::format("{}, batch_id: {}, ", options_.label, step.batch_id);
  if (const std::string& name = options_.log.printed_score; !name.empty()) {
    line += fmt::format("{}:[{:.6f}], ", name, fmt::join(step.scored->scores, " "));
  } else if (options_.metrics != nullptr && options_.metrics->has_values()) {
    line += headline_text(*options_.metrics, options_.metrics->headline(), {}, ":", ", ");
    line += fmt::format("loss:{:.6f}, ", step.loss_sum / static_cast<double>(step.rows));
  }
  line += fmt::format(
      "avg_reader_cost: {:.5f} sec, avg_batch_cost: {:.5f} sec, avg_samples: {:.5f}, ips: {:.5f} "
      "ins/s",
      reader_seconds_ / batches, seconds / batches, rows / batches, rows / seconds);
  if (step.fraction_done) {
    line += fmt::format(", done: {:.0f}%, left: {}", *step.fraction_done * 100, time_left(step));
  }
  return line;
}

void Progress::finish(double headline, const MetricValues& exact) const {
  log::set_status_line("");
  if (!options_.has_only_matches) warn_of_undefined(*options_.metrics, headline);
  if (figures_) {
    std::vector<std::string> parts;
    for (const Figure& figure : figures_->overall(headline, exact))
      parts.push_back(figure.name + "=" + figure.text());
    if (parts.empty()) parts.emplace_back("none");
    log::info("{}epoch {} done, use time: {:.2f}, global metrics: {}, reader_cost: {:.3f}s",
              options_.is_training ? "" : fmt::format("Infer {} of ", options_.log.phase),
              options_.epoch, pass_.seconds(), join(parts), pass_reader_seconds_);
    return;
  }
  if (!options_.metrics->has_values()) {
    return log::info("{} done, epoch time: {:.2f} s, reader_cost: {:.3f} s", options_.label,
                     pass_.seconds(), pass_reader_seconds_);
  }
  log::info("{} done, {}loss:{:.6f}, epoch time: {:.2f} s, reader_cost: {:.3f} s", options_.label,
            headline_text(*options_.metrics, headline, exact, ": ", ","),
            options_.metrics->mean_loss(), pass_.seconds(), pass_reader_seconds_);
}

void log_profile(std::vector<OperatorTime> times) {
  std::ranges::stable_sort(times, std::greater(), &OperatorTime::seconds);
  double total = 0;
  for (const OperatorTime& time : times) total += time.seconds;
  for (const OperatorTime& time : times) {
    log::info("operator time: {:8.4f} s {:5.1f}% {}", time.seconds, 100 * time.seconds / total,
              time.name);
  }
}

}  // namespace scull
