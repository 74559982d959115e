#include "scull/job/online_config.h"

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/job/key_builders.h"

namespace scull {
namespace {

constexpr std::string_view kStartDay = "runner.start_day";
constexpr std::string_view kEndDay = "runner.end_day";
constexpr std::string_view kFolderMinutes = "runner.split_interval";
constexpr std::string_view kFoldersPerPass = "runner.split_per_pass";
constexpr std::string_view kDoneFile = "runner.data_donefile";

int64_t read_day(const Settings& settings, std::string_view key) {
  if (const std::optional<int64_t> day = parse_day(settings.text(key))) return *day;
  fail("{} is {}, and must be a date such as 20240131", settings.where(key),
       quote(settings.text(key)));
}

Calendar read_calendar(const Settings& settings) {
  Calendar calendar;
  calendar.folder_minutes = settings.integer(kFolderMinutes);
  calendar.folders_per_pass = settings.integer(kFoldersPerPass);
  calendar.done_file = settings.text_or_empty(kDoneFile);
  if (calendar.done_file.find('/') != std::string::npos) {
    fail("{} must be the name of a file in each folder, and no path", settings.where(kDoneFile));
  }
  if (calendar.passes_per_day() == 0) {
    fail("{} times {} is longer than a day", settings.where(kFoldersPerPass), kFolderMinutes);
  }
  const int64_t used =
      calendar.passes_per_day() * calendar.folders_per_pass * calendar.folder_minutes;
  if (used < 24 * 60)
    log::warn("the last {} minutes of each day belong to no pass", 24 * 60 - used);
  return calendar;
}

Gate read_gate(const Settings& settings, const TrainJob& job) {
  const Label& label = job.model.schema.label();
  const auto limit = [&](std::string_view key, bool is_measured) -> std::optional<double> {
    if (!settings.has(key)) return std::nullopt;
    if (!is_measured) fail("{} needs a binary label", settings.where(key));
    return settings.real(key);
  };
  const bool has_auc = std::ranges::count(label.parts(), Task::kBinary, &Label::task) > 0;
  return {limit("runner.gate.min_auc", has_auc), limit("runner.gate.max_auc_drop", has_auc),
          limit("runner.gate.max_calibration_error", label.task == Task::kBinary)};
}

void refuse_what_needs_epochs(const Settings& settings, const TrainJob& job) {
  if (job.data.reader.format == kImageFormat) {
    fail("{}: online training does not read images", settings.where(kStartDay));
  }
  const ValidationData& validation = job.validation_data;
  if (validation.fraction > 0 || validation.is_cut_in_time) {
    fail("{}: online training scores each pass before it learns it, and holds no rows out",
         settings.where(kStartDay));
  }
  if (job.supervision.steers() || job.epochs > 1 || !job.inference_snapshots.folder.empty()) {
    fail(
        "{}: online training has no epochs. Remove runner.epochs, early_stopping, use_inference "
        "and the optimiser's plateau_factor",
        settings.where(kStartDay));
  }
}

}  // namespace

std::vector<Key> online_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  const std::vector<Key> declared{
      text(kStartDay, kOperational, "",
           "The first day of [online training](online.md), as `YYYYMMDD`."),
      text(kEndDay, kOperational, "", "Its last day. Without it, training never ends."),
      integer(kFolderMinutes, kOperational, "5", {1, 1440}, "The minutes of data in each folder."),
      integer(kFoldersPerPass, kOperational, "1", {1, 1440}, "The folders of one pass."),
      text(kDoneFile, kOperational, "", "A pass waits until each of its folders has this file."),
      real("runner.data_sleep_second", kOperational, "10", {0.001, 86400}, "How often it looks."),
      integer("runner.checkpoint_per_pass", kOperational, "6", {1},
              "Save a checkpoint after every so many passes of a day."),
      integer("runner.save_delta_frequency", kOperational, "6", {1}, "Likewise, publish a delta."),
      flag("runner.save_first_base", kOperational, "false",
           "Publish a base before the first pass."),
      integer(
          "runner.keep_versions", kOperational, "0", {},
          "Keep only this many of the newest bases and deltas, and what they need. 0 keeps all."),
      real("runner.gate.min_auc", kOperational, "", {0, 1},
           "[Publish nothing](online.md#the-gate) with a lower AUC."),
      real("runner.gate.max_auc_drop", kOperational, "", {0, 1},
           "Nor with one that is this much below that of the last version."),
      real("runner.gate.max_calibration_error", kOperational, "", {},
           "Nor with a calibration that is further from 1."),
      integer("runner.train_thread_num", kOperational, "", kThreads,
              "Another name for `thread_num`."),
      flag("runner.need_train_dump", kUnavailable, "", "dumps of activations"),
      flag("runner.need_infer_dump", kUnavailable, "", "dumps of activations"),
      flag("runner.need_prune", kUnavailable, "", "exports that are cut at a layer"),
  };
  return joined(
      {declared,
       without_effect({"runner.shuffle_thread_num", "runner.prefetch", "runner.preload_thread_num",
                       "runner.train_dump_fields_dir", "runner.infer_dump_fields_dir",
                       "runner.infer_data_dir", "runner.infer_thread_num"})});
}

void read_online(const Settings& settings, TrainJob& job) {
  if (!settings.has(kStartDay)) {
    for (const Key& key : online_keys()) {
      if (key.role != Key::Role::kOperational || key.name.ends_with("thread_num")) continue;
      if (settings.given(key.name)) log::warn("{} has no effect without {}", key.name, kStartDay);
    }
    return;
  }
  refuse_what_needs_epochs(settings, job);
  const Calendar& calendar = job.data.calendar.emplace(read_calendar(settings));
  OnlinePlan& plan = job.online.emplace();
  plan.first_day = read_day(settings, kStartDay);
  if (settings.has(kEndDay)) plan.last_day = read_day(settings, kEndDay);
  if (plan.last_day < plan.first_day) fail("{} is before {}", settings.where(kEndDay), kStartDay);
  plan.poll_seconds = settings.real("runner.data_sleep_second");
  plan.passes_per_checkpoint = settings.integer("runner.checkpoint_per_pass");
  plan.passes_per_delta = settings.integer("runner.save_delta_frequency");
  plan.has_first_base = settings.flag("runner.save_first_base");
  plan.versions_kept = settings.integer("runner.keep_versions");
  plan.gate = read_gate(settings, job);

  job.data.pass = plan.first_day * calendar.passes_per_day();
  job.cache_folder.clear();  // No pass comes again.
  if (!settings.has("runner.shuffle")) job.shuffles = true;
  job.identity["runner.shuffle"] = job.shuffles ? "true" : "false";
  job.identity[std::string(kFolderMinutes)] = std::to_string(calendar.folder_minutes);
  job.identity[std::string(kFoldersPerPass)] = std::to_string(calendar.folders_per_pass);
}

}  // namespace scull
