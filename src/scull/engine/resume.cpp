#include "scull/engine/resume.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/engine/steering.h"
#include "scull/models/own/checks.h"

namespace scull {
namespace {

using Fingerprints = std::vector<FileFingerprint>;

Fingerprints fingerprint_files(FileSystem& file_system, const std::vector<DataFile>& files) {
  for (const DataFile& file : files) {
    if (file.info.kind == FileInfo::Kind::kFile) continue;
    fail("{} is a stream, and training needs files that it can read again to resume", file.path);
  }
  return fingerprint(file_system, files);
}

void note_changed_files(std::string_view what, const Fingerprints& saved,
                        const Fingerprints& wanted, std::vector<std::string>& lines) {
  const auto [was, is] = std::ranges::mismatch(saved, wanted, [](const auto& a, const auto& b) {
    return a.size == b.size && a.checksum == b.checksum;
  });
  if (was == saved.end() && is == wanted.end()) return;
  const auto describe = [](auto file, const Fingerprints& files) -> std::string {
    if (file == files.end()) return "nothing";
    return fmt::format("{} ({} bytes, checksum {})", file->name, file->size, file->checksum);
  };
  lines.push_back(fmt::format("the {} data: was {}, is {}, as file number {}", what,
                              describe(was, saved), describe(is, wanted), was - saved.begin() + 1));
}

/// None before the first validation, when nothing rests on the criterion yet.
std::vector<std::string> changed_criterion(const History& saved, const Criterion& is) {
  if (!saved.standing.best_epoch) return {};
  const Criterion& was = saved.criterion;
  if (is.metric.empty()) return {"there is no validation data any more"};
  std::vector<std::string> lines =
      changed_settings({{"runner.valid_metric", was.metric}, {"data.group", quote(was.group)}},
                       {{"runner.valid_metric", is.metric}, {"data.group", quote(is.group)}});
  note_changed_files("validation", was.data, is.data, lines);
  return lines;
}

/// A job's identity has a user's graph as it is before the features are fitted.
bool differs_once_fitted(const Model& saved, const TrainJob& job) {
  return saved.schema.features && job.build_model &&
         own::fingerprint(job.build_model(*saved.schema.features)) != own::fingerprint(saved);
}

}  // namespace

std::vector<std::string> differences_of_runs(const Manifest& saved, const Manifest& wanted,
                                             const TrainJob& job) {
  const Supervision& supervision = job.supervision;
  std::map<std::string, std::string> settings = saved.settings;
  // A run from before a key existed did without it.
  if (saved.model.name == job.model.name) {
    settings.insert(job.default_identity.begin(), job.default_identity.end());
  }
  for (const auto& key : supervision.identity) settings.try_emplace(key.first, Supervision::kUnset);

  const bool is_own =
      settings.contains(own::kGraphIdentity) && job.identity.contains(own::kGraphIdentity);
  if (is_own) settings.erase("model");  // It goes by its graph, whatever its name.
  std::vector<std::string> lines = changed_settings(settings, wanted.settings);
  if (is_own && lines.empty() && differs_once_fitted(saved.model, job)) {
    lines.push_back(own::kGraphIdentity + ": it differs for the fitted features");
  }
  note_changed_files("training", saved.data, wanted.data, lines);
  if (supervision.steers()) {
    std::ranges::move(changed_criterion(saved.history, wanted.history.criterion),
                      std::back_inserter(lines));
  }
  return lines;
}

bool began_from(const Manifest& saved, const RunFolder& folder, const std::string& source) {
  const auto resolve = [&](const std::string& path) {
    return canonical_path(path.empty() ? folder.path() : path);
  };
  const std::optional<WarmStartRecord>& start = saved.history.warm_start;
  return start && resolve(start->source) == resolve(source);
}

void fail_for_other_run(const std::string& path, const std::vector<std::string>& changes,
                        const TrainJob& job) {
  fail(
      "{} belongs to a different run:\n  {}\nAdd --fresh to move that run aside and start again, "
      "or --warm-start to move it aside and start from the weights that match. Or choose another "
      "{}",
      path, join(changes, "\n  "), job.checkpoints.key);
}

std::vector<std::string> changed_settings(const std::map<std::string, std::string>& saved,
                                          const std::map<std::string, std::string>& wanted) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : wanted) {
    const auto old = saved.find(key);
    if (old == saved.end() || old->second == value) continue;
    lines.push_back(fmt::format("{}: was {}, is {}", key, old->second, value));
  }
  return lines;
}

std::map<std::string, std::string> run_settings(const TrainJob& job) {
  std::map<std::string, std::string> settings = job.identity;
  settings.insert(job.supervision.identity.begin(), job.supervision.identity.end());
  return settings;
}

Manifest identify_run(FileSystem& file_system, const TrainJob& job) {
  Manifest wanted;
  wanted.settings = run_settings(job);
  for (int64_t phase = 0; phase < job.phase_count(); ++phase) {
    std::ranges::move(fingerprint_files(file_system, job.phase(phase).files(file_system)),
                      std::back_inserter(wanted.data));
  }
  if (!job.validation_data.exists()) return wanted;
  Criterion& criterion = wanted.history.criterion;
  criterion.metric = watched_metric(job);
  if (criterion.metric.starts_with("group_auc") || criterion.metric == "PNR")
    criterion.group = job.data.breakdown.group;
  if (!job.validation_data.path.empty()) {
    criterion.data = fingerprint_files(
        file_system, job.data.reader.files_at(file_system, job.validation_data.path));
  }
  return wanted;
}

std::optional<SavedModel> find_resume_point(FileSystem& file_system, const RunFolder& folder,
                                            const TrainJob& job, const Manifest& wanted) {
  const std::vector<CheckpointId> ids = folder.checkpoints();
  if (ids.empty() && !job.supervision.warm_start && folder.holds_run()) {
    fail_for_other_run(folder.path(), {"it was trained online, and runner.start_day is not set"},
                       job);
  }
  if (ids.empty()) return std::nullopt;
  const std::string path = folder.path_of(ids.back());
  const std::optional<std::string>& warm_source = job.supervision.warm_start;
  std::optional<SavedModel> saved;
  std::vector<std::string> changes;
  try {
    saved.emplace(file_system, path);
    changes = differences_of_runs(saved->manifest(), wanted, job);
    if (warm_source && !(changes.empty() && began_from(saved->manifest(), folder, *warm_source))) {
      return std::nullopt;
    }
    if (changes.empty()) saved->verify();
  } catch (const InputError& error) {
    fail("{}. Restore that file, or move {} away to go on from {}", error.what(), path,
         ids.size() > 1 ? folder.path_of(ids[ids.size() - 2]) : "the start");
  }
  if (!changes.empty()) fail_for_other_run(path, changes, job);
  return saved;
}

Manifest resumed_state(Manifest saved, const Manifest& wanted) {
  History& history = saved.history;
  if (const auto changes = changed_criterion(history, wanted.history.criterion); !changes.empty()) {
    log::warn("the epochs so far no longer count for the best model: {}", join(changes, "; "));
    history.standing = {};
  }
  history.criterion = wanted.history.criterion;
  auto start = saved.settings.extract(kStartDigest);
  saved.settings = wanted.settings;
  saved.settings.insert(std::move(start));
  saved.data = wanted.data;
  return saved;
}

SavedModel open_warm_source(FileSystem& file_system, const RunFolder& folder,
                            const std::string& source) {
  const std::string& path = source.empty() ? folder.path() : source;
  if (folder.holds_run()) return open_saved_model(file_system, path);
  const std::optional<std::string> aside = folder.last_moved_aside();
  const std::string named = canonical_path(path);
  const std::string own = canonical_path(folder.path());
  if (named == own && !aside) {
    fail("{} holds no model for a warm start. Name one, or leave the warm start out", path);
  }
  if (aside && named == own) return open_saved_model(file_system, *aside);
  if (aside && parent_path(named) == own && !file_system.info(path)) {
    return open_saved_model(file_system, join_path(*aside, base_name(named)));
  }
  return open_saved_model(file_system, path);
}

}  // namespace scull
