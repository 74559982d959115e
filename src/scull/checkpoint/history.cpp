#include "scull/checkpoint/history.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "scull/checkpoint/features_json.h"

namespace scull {

// Each member's name is its key in the file, so renaming one changes the format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Criterion, metric, group, data)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WarmStartRecord, source, digest, loaded, added, left)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Guidance, rate_scale, is_stopped, memory, epochs_started)

namespace {

using nlohmann::json;

double real_from_json(const json& value) { return value.is_null() ? NAN : value.get<double>(); }

json standing_to_json(const Standing& standing) {
  return {{"best_epoch", standing.best_epoch ? json(*standing.best_epoch) : json()},
          {"best_value", standing.best_value},
          {"epochs_without_gain", standing.epochs_without_gain},
          {"plateau_scale", standing.plateau_scale}};
}

Standing standing_from_json(const json& saved) {
  Standing standing;
  if (const json& best = saved.at("best_epoch"); !best.is_null()) {
    standing.best_epoch = best.get<int64_t>();
  }
  standing.best_value = real_from_json(saved.at("best_value"));
  saved.at("epochs_without_gain").get_to(standing.epochs_without_gain);
  saved.at("plateau_scale").get_to(standing.plateau_scale);
  return standing;
}

}  // namespace

MetricValues metrics_from_json(const json& saved) {
  MetricValues values;
  for (const auto& [name, value] : saved.items()) values[name] = real_from_json(value);
  return values;
}

json history_to_json(const History& history) {
  json epochs = json::array();
  for (const EpochRecord& record : history.epochs) {
    epochs.push_back({{"epoch", record.epoch},
                      {"steps", record.steps},
                      {"learning_rate", record.learning_rate},
                      {"training", record.training},
                      {"validation", record.validation}});
  }
  json curve = json::array();
  for (const CurvePoint& point : history.curve) {
    curve.push_back({point.step, point.loss, point.learning_rate});
  }
  json segments = json::array();
  for (const Segment& segment : history.segments) {
    segments.push_back({{"column", segment.column},
                        {"value", segment.value},
                        {"rows", segment.rows},
                        {"metrics", segment.metrics}});
  }
  json saved{{"epochs", epochs},
             {"curve", curve},
             {"pending_loss", history.pending_loss},
             {"pending_weight", history.pending_weight},
             {"segments", segments},
             {"criterion", history.criterion},
             {"standing", standing_to_json(history.standing)},
             {"warm_start", history.warm_start ? json(*history.warm_start) : json()}};
  if (history.guidance != Guidance()) saved["guidance"] = history.guidance;
  return saved;
}

History history_from_json(const json& saved) {
  History history;
  for (const json& entry : saved.at("epochs")) {
    EpochRecord& record = history.epochs.emplace_back();
    entry.at("epoch").get_to(record.epoch);
    entry.at("steps").get_to(record.steps);
    entry.at("learning_rate").get_to(record.learning_rate);
    record.training = metrics_from_json(entry.at("training"));
    record.validation = metrics_from_json(entry.at("validation"));
  }
  for (const json& point : saved.at("curve")) {
    history.curve.push_back(
        {point.at(0).get<int64_t>(), real_from_json(point.at(1)), point.at(2).get<double>()});
  }
  saved.at("pending_loss").get_to(history.pending_loss);
  saved.at("pending_weight").get_to(history.pending_weight);
  for (const json& entry : saved.at("segments")) {
    Segment& segment = history.segments.emplace_back();
    entry.at("column").get_to(segment.column);
    entry.at("value").get_to(segment.value);
    entry.at("rows").get_to(segment.rows);
    segment.metrics = metrics_from_json(entry.at("metrics"));
  }
  saved.at("criterion").get_to(history.criterion);
  history.standing = standing_from_json(saved.at("standing"));
  if (const json& start = saved.at("warm_start"); !start.is_null()) {
    history.warm_start = start.get<WarmStartRecord>();
  }
  history.guidance = saved.value("guidance", Guidance());
  return history;
}

}  // namespace scull
