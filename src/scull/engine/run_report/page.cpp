#include "scull/engine/run_report/page.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "scull/engine/metrics/running_metrics.h"
#include "scull/engine/run_report/html.h"

namespace scull {
namespace {

using html::count;
using html::escape;
using html::number;
using html::Table;

constexpr size_t kMostClasses = 50;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2530; background: #fff; max-width: 940px;
       margin: 0 auto; padding: 24px 20px 60px }
h1 { font-size: 26px; margin: 0 }
h2 { font-size: 19px; margin: 36px 0 8px; padding-top: 12px; border-top: 1px solid #dde1e6 }
p { color: #4a5460; margin: 6px 0 12px }
.card { display: inline-block; min-width: 104px; margin: 0 8px 8px 0; padding: 8px 14px;
        border-radius: 8px; background: #f1f4f8; font-size: 13px; color: #4a5460 }
.card b { display: block; font-size: 21px; color: #1d2530 }
figure { display: inline-block; width: 460px; max-width: 100%; margin: 8px 0 }
figcaption { font-weight: 600 }
.table { overflow-x: auto; margin: 8px 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 12px; border-bottom: 1px solid #e6e9ed; text-align: right }
th { color: #4a5460; font-weight: 600 }
.text { text-align: left; max-width: 420px; overflow-wrap: break-word }
.bar { width: 260px }
.bar div { height: 11px; border-radius: 2px; background: #2563b0 }
summary { cursor: pointer; color: #2563b0; margin: 6px 0 }
</style>
)";

std::string paragraph(std::string_view text) { return "<p>" + escape(text) + "</p>\n"; }

std::string section(std::string_view title, const std::string& markup) {
  return markup.empty() ? "" : fmt::format("<h2>{}</h2>\n{}", escape(title), markup);
}

std::string folded(std::string_view title, const Table& table) {
  return fmt::format("<details><summary>{}</summary>\n{}</details>\n", escape(title),
                     table.markup());
}

/// The metrics worth a reader's time, the most telling first.
std::vector<std::string> names_in(const MetricValues& values) {
  std::vector<std::string> names{
      "auc",  "group_auc", "rmse", "mae",         "logloss",           "PNR",
      "loss", "accuracy",  "pnr",  "calibration", "normalised_entropy"};
  std::erase_if(names, [&](const std::string& name) { return !values.contains(name); });
  for (const auto& [name, value] : values) {
    const bool is_of_ranks = name.ends_with("mrr") || name.find('@') != std::string::npos;
    const bool is_of_task = name.starts_with("auc_") || name.starts_with("rmse_");
    if (is_of_ranks || (is_of_task && !name.starts_with("auc_bucketed"))) names.push_back(name);
  }
  return names;
}

std::string summary(const Manifest& last, const SavedModel& best, const Diagnosis& diagnosis) {
  const TrainingProgress& trained = last.progress;
  const std::string folder = base_name(best.folder());
  std::string markup = paragraph(
      fmt::format("Trained for {} {}: {} steps on {} rows. The {} model is in the folder {}.",
                  count(trained.epochs_done), trained.epochs_done == 1 ? "epoch" : "epochs",
                  count(trained.steps), count(trained.rows),
                  last.history.standing.best_epoch ? "best" : "last", folder));
  const Report& measured = diagnosis.measured;
  for (const std::string& name : names_in(measured.metrics)) {
    markup += fmt::format("<div class=\"card\">{}<b>{}</b></div>", escape(name),
                          number(measured.metrics.at(name)));
  }
  return markup +
         paragraph(diagnosis.is_of_validation
                       ? fmt::format("Measured on the {} validation rows.", count(measured.rows))
                       : fmt::format("Measured on the first {} training rows. The run has no "
                                     "validation data, so expect worse figures on new rows.",
                                     count(measured.rows)));
}

Chart epoch_chart(const History& history, const std::string& metric) {
  Chart chart{.title = metric, .x_label = "epoch", .counts_along_x = true};
  chart.series.resize(2);
  for (const EpochRecord& record : history.epochs) {
    const auto epoch = static_cast<double>(record.epoch);
    chart.series[0].points.push_back({epoch, value_in(record.training, metric)});
    chart.series[1].points.push_back({epoch, value_in(record.validation, metric)});
    if (record.training.contains(metric)) chart.series[0].name = "training";
    if (record.validation.contains(metric)) chart.series[1].name = "validation";
  }
  if (history.standing.best_epoch) {
    chart.marked_x = static_cast<double>(*history.standing.best_epoch);
    chart.x_label = "epoch; the dashed line marks the best";
  }
  return chart;
}

Chart step_chart(const History& history, const std::string& title, double CurvePoint::* value) {
  Chart chart{.title = title, .x_label = "step", .counts_along_x = true};
  std::vector<Point>& points = chart.series.emplace_back().points;
  for (const CurvePoint& point : history.curve) {
    points.push_back({static_cast<double>(point.step), point.*value});
  }
  return chart;
}

std::string curves(const History& history) {
  if (history.epochs.empty()) return "";
  const EpochRecord& latest = history.epochs.back();
  std::vector<std::string> names =
      names_in(latest.validation.empty() ? latest.training : latest.validation);
  names.resize(std::min<size_t>(names.size(), latest.validation.contains("group_auc") ? 3 : 2));
  std::string markup;
  Table table{.header = {"epoch", "steps", "learning rate"}, .text_columns = 0};
  for (const std::string& name : names) {
    if (history.epochs.size() > 1) markup += epoch_chart(history, name).markup();
    table.header.insert(table.header.end(), {"training " + name, "validation " + name});
  }
  for (const EpochRecord& record : history.epochs) {
    std::vector<std::string> row{std::to_string(record.epoch), count(record.steps),
                                 fmt::format("{:.3g}", record.learning_rate)};
    for (const std::string& name : names) {
      row.push_back(number(value_in(record.training, name)));
      row.push_back(number(value_in(record.validation, name)));
    }
    table.rows.push_back(std::move(row));
  }
  return markup + step_chart(history, "Training loss", &CurvePoint::loss).markup() +
         step_chart(history, "Learning rate", &CurvePoint::learning_rate).markup() +
         folded("Each epoch's figures", table);
}

std::string class_table(const Label& label, const std::vector<ClassTally>& tallies) {
  std::vector<size_t> order(std::min(tallies.size(), label.classes.size()));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t at) { return tallies[at].actual; });
  double total = 0;
  for (const ClassTally& tally : tallies) total += tally.actual;
  Table table{.header = {"class", "share of rows", "precision", "recall"}};
  for (const size_t at : std::span(order).first(std::min(order.size(), kMostClasses))) {
    const ClassTally& tally = tallies[at];
    table.rows.push_back({label.classes[at], number(tally.actual / total),
                          number(tally.correct / tally.chosen),
                          number(tally.correct / tally.actual)});
  }
  return table.markup() +
         (order.size() > kMostClasses
              ? paragraph(fmt::format("These are the {} most common of {} classes.", kMostClasses,
                                      order.size()))
              : "");
}

std::string quality(const Label& label, const Diagnosis& diagnosis) {
  if (has_only_loss(label.task)) return "";
  if (label.task == Task::kMultitask) {
    std::string markup;
    for (size_t task = 0; task < label.tasks.size(); ++task) {
      markup += fmt::format("<h3>{}</h3>\n{}", escape(label.tasks[task].name),
                            quality(label.tasks[task], diagnosis.tasks[task]));
    }
    return markup;
  }
  if (label.task == Task::kMatching) {
    const Chart leads{.title = "Share of pairs up to a lead",
                      .x_label = "the positive's score less the negative's",
                      .series = {{.points = diagnosis.leads}}};
    return paragraph(
               "Each pair is a row's positive with one of its negatives. Those below 0 are in the "
               "wrong order.") +
           leads.markup();
  }
  const auto chart = [](std::string title, std::string x_label, const std::vector<Point>& points,
                        bool has_diagonal) {
    Chart drawn{.title = std::move(title), .x_label = std::move(x_label)};
    drawn.series.emplace_back().points = points;
    drawn.has_diagonal = has_diagonal;
    return drawn.markup();
  };
  const std::string note = paragraph(
      "For calibration the rows are sorted by score and cut into equal parts. A model whose scores "
      "can be taken at face value lies on the diagonal.");
  if (label.task == Task::kMulticlass) {
    return note + chart("Calibration: accuracy", "highest score", diagnosis.calibration, true) +
           class_table(label, diagnosis.classes);
  }
  return note + chart("ROC: true positive rate", "false positive rate", diagnosis.roc, true) +
         chart("Share of rows within an error", "absolute error", diagnosis.errors, false) +
         chart("Calibration: mean label", "mean score", diagnosis.calibration, true);
}

std::string segments(const std::vector<Segment>& all) {
  std::string markup;
  for (auto segment = all.begin(); segment != all.end();) {
    const std::string& column = segment->column;
    const std::vector<std::string> names = names_in(segment->metrics);
    Table table{.header = {column, "rows"}};
    table.header.insert(table.header.end(), names.begin(), names.end());
    for (; segment != all.end() && segment->column == column; ++segment) {
      table.rows.push_back({segment->value, count(segment->rows)});
      for (const std::string& name : names) {
        table.rows.back().push_back(number(value_in(segment->metrics, name)));
      }
    }
    markup += table.markup();
  }
  return markup;
}

std::string importance(const Model& model, const Diagnosis& diagnosis) {
  const Task task = model.schema.label().task;
  if (diagnosis.slots.empty()) return "";
  Table table;
  const bool is_own = task == Task::kMatching || has_only_loss(task) || task == Task::kMultitask ||
                      model.has_own_loss;
  const char* loss = is_own ? "loss" : "logloss";
  table.header = {"slot", task == Task::kRegression ? "squared error" : loss,
                  std::string(RunningMetrics(model.schema.label()).headline_name())};
  if (has_only_loss(task)) table.header.pop_back();  // That is the loss again.
  const auto change = [](double value) {
    if (std::abs(value) < 1) return fmt::format("{:+.4f}", value);
    return (value > 0 ? "+" : "") + number(value);
  };
  const double greatest = diagnosis.slots[0].loss_change;
  for (const SlotImportance& slot : diagnosis.slots) {
    table.rows.push_back({slot.slot, change(slot.loss_change), change(slot.headline_change)});
    if (has_only_loss(task)) table.rows.back().pop_back();
    table.bars.push_back(greatest > 0 ? slot.loss_change / greatest : 0);
  }
  return paragraph(fmt::format(
             "How the metrics change when one slot's values are shuffled among a sample of {} "
             "rows. Small changes are noise, and slots that say the same hide each other.",
             count(diagnosis.sampled_rows))) +
         table.markup();
}

std::string lineage(const Manifest& last, const SavedModel& best) {
  std::string markup = paragraph("The digest of the model's weights is " + best.digest() + ".");
  Table settings{.header = {"key", "value"}, .text_columns = 2};
  for (const auto& [key, value] : last.settings) {
    if (value != Supervision::kUnset) settings.rows.push_back({key, value});
  }
  Table files{.header = {"use", "file", "bytes", "checksum"}, .text_columns = 2};
  const auto add_files = [&](const std::string& use, const std::vector<FileFingerprint>& data) {
    for (const FileFingerprint& file : data) {
      files.rows.push_back({use, file.name, count(file.size), file.checksum});
    }
  };
  add_files("training", last.data);
  add_files("validation", last.history.criterion.data);
  markup += folded("Settings", settings) + folded("Data files", files);
  if (!last.history.warm_start) return markup;

  const WarmStartRecord& start = *last.history.warm_start;
  Table weights{.header = {"weight", "fate", "remark"}, .text_columns = 3};
  for (const auto& [name, remark] : start.loaded) weights.rows.push_back({name, "loaded", remark});
  for (const auto& [name, remark] : start.added) weights.rows.push_back({name, "added", remark});
  for (const auto& [name, remark] : start.left) weights.rows.push_back({name, "left", remark});
  const std::string source =
      start.digest.empty() ? "a safetensors file" : "the model with the digest " + start.digest;
  return markup + folded("Warm start from " + source, weights);
}

}  // namespace

std::string report_page(const Manifest& last, const SavedModel& best, const Diagnosis& diagnosis) {
  const Label& label = last.model.schema.label();
  const std::string title =
      escape(last.model.name + (label.column.empty() ? "" : " for " + label.column));
  return fmt::format("{0}<title>Scull: {1}</title>\n</head>\n<body>\n<h1>{1}</h1>\n", kHead,
                     title) +
         summary(last, best, diagnosis) + section("Curves", curves(last.history)) +
         section("Scores", quality(label, diagnosis)) +
         section("Segments", segments(diagnosis.measured.segments)) +
         section("Slot importance", importance(last.model, diagnosis)) +
         section("Lineage", lineage(last, best)) + "</body>\n</html>\n";
}

}  // namespace scull
