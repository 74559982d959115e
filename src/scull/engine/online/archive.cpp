#include "scull/engine/online/archive.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "scull/base/hash.h"
#include "scull/base/json_text.h"
#include "scull/base/log.h"
#include "scull/engine/indexed_batch.h"
#include "scull/engine/metrics/running_metrics.h"

namespace scull {

Archive::Archive(FileSystem& file_system, RunFolder& folder, const TrainJob& job,
                 const OnlinePlan& plan)
    : file_system_(file_system), folder_(folder), job_(job), plan_(plan) {
  for (const DayId& id : list_day_models(file_system, folder.path())) {
    try {
      add_entry(id);
    } catch (const InputError& error) {
      log::warn("{}. It is left out of the lists", error.what());
      entries_[id] = {};
    }
  }
  if (entries_.empty()) {
    for (const std::string_view name : kDoneFiles) {
      const std::string path = join_path(folder.path(), name);
      if (!file_system.info(path)) continue;
      fail("{} is in the way: it lists no model of Scull's. Move it, or choose another {}", path,
           job.checkpoints.key);
    }
    return;
  }
  prune();
}

void Archive::add_entry(const DayId& id) {
  const std::string path = join_path(path_of(id), kManifestFile);
  const std::string text = file_system_.read_all(path);
  const Manifest manifest = parse_manifest(text, path);
  entries_[id] = {manifest.parent ? DayId::parse(manifest.parent->name) : std::nullopt,
                  Checksum::of(text), to_string(manifest.metrics)};
}

std::optional<DayId> Archive::newest(bool is_checkpoint) const {
  for (const auto& entry : std::views::reverse(entries_)) {
    if (entry.first.is_checkpoint == is_checkpoint) return entry.first;
  }
  return std::nullopt;
}

void Archive::write(const DayId& id, const std::function<void(const std::string&)>& fill) {
  const std::string path = path_of(id);
  if (file_system_.info(path) &&
      !(file_system_.is_folder(path) && file_system_.list(path).empty())) {
    fail("{} is in the way, and Scull does not replace it. Move it, or choose another {}", path,
         job_.checkpoints.key);
  }
  folder_.publish(id.name(), fill);
  add_entry(id);
  log::info("{} {}", id.is_checkpoint ? "saved" : "published", path);
  prune();
}

void Archive::save_checkpoint(const DayId& id, const Manifest& manifest, const Store& store) {
  write(id, [&](const std::string& staging) {
    write_saved_model(file_system_, staging, manifest, store, {});
  });
}

std::optional<DayId> Archive::parent_for_delta(const DayId& id, const Store& store) {
  const std::optional<DayId> parent = newest(/*is_checkpoint=*/false);
  // So a base that was held back is made up for, and no chain is longer than a day.
  if (parent && parent->day < id.day) return std::nullopt;
  if (!parent || published_) return parent;
  try {
    published_.emplace(SavedModel(file_system_, path_of(*parent)), store.table_groups());
    return parent;
  } catch (const InputError& error) {
    log::warn("{}. The next version is therefore a whole model", error.what());
    return std::nullopt;
  }
}

bool Archive::publish(const DayId& id, Manifest manifest, const Store& store) {
  if (newest(/*is_checkpoint=*/false) >= id) return true;
  const std::optional<DayId> parent = parent_for_delta(id, store);
  if (parent) manifest.parent = {parent->name(), entries_.at(*parent).checksum, id.name()};
  IndexedBatch probe{.batch = manifest.probe};
  probe.index(manifest.model.schema, store.table_groups());
  PublishedRows first;
  PublishedRows& rows = parent && published_ ? *published_ : first;
  const auto choices = rows.advance(store, job_.optimizer, probe.ids, /*is_base=*/!parent);
  if (!choices) return false;
  if (!parent) published_ = std::move(first);
  write(id, [&](const std::string& staging) {
    write_version(file_system_, staging, manifest, store, *choices);
  });
  return true;
}

void Archive::prune() {
  std::set<DayId> needed;
  std::vector<DayId> surplus;
  int64_t checkpoints = 0;
  int64_t versions = 0;
  // From the newest, so that no delta is ever left without its parent.
  for (const auto& [id, entry] : std::views::reverse(entries_)) {
    const int64_t most = id.is_checkpoint ? job_.checkpoints.keep : plan_.versions_kept;
    const int64_t count = ++(id.is_checkpoint ? checkpoints : versions);
    if (most > 0 && count > most && !needed.contains(id)) {
      surplus.push_back(id);
    } else if (entry.parent) {
      needed.insert(*entry.parent);
    }
  }
  for (const DayId& id : surplus) entries_.erase(id);
  write_lists();
  for (const DayId& id : surplus) {
    // One that is kept for a stranger's file keeps what it needs, too.
    if (!folder_.remove_saved(id.name()) && !id.is_checkpoint) break;
  }
  for (const std::string& name : file_system_.list(folder_.path())) {
    const std::string day = join_path(folder_.path(), name);
    if (parse_day(name) && file_system_.is_folder(day) && file_system_.list(day).empty()) {
      file_system_.remove(day);
    }
  }
}

/// Times are those of the data, so the lists do not depend on when the run took place.
void Archive::write_lists() {
  const Calendar calendar = job_.data.calendar.value_or(Calendar());
  std::array<std::string, kDoneFiles.size()> lists;
  int64_t base_time = 0;
  for (const auto& [id, entry] : entries_) {
    if (entry.checksum.empty()) continue;
    const int64_t time =
        60 * (24 * 60 * id.day + id.pass * calendar.folders_per_pass * calendar.folder_minutes);
    if (id.is_checkpoint) {
      std::string path = path_of(id);
      std::ranges::replace_if(path, [](char c) { return c == '\t' || c == '\n'; }, '?');
      lists[0] += fmt::format("{}\t{}\t{}\t{}\t0\n", day_name(id.day), base_time, path,
                              id.pass == 0 ? -1 : id.pass);
      continue;
    }
    if (!entry.parent) base_time = time;
    const nlohmann::ordered_json line{{"id", std::to_string(time)},
                                      {"key", std::to_string(base_time)},
                                      {"input", path_of(id)},
                                      {"monitor_data", entry.metrics}};
    lists[entry.parent ? 2 : 1] += json_text(line) + "\n";
  }
  for (size_t index = 0; index < lists.size(); ++index) {
    const std::string path = join_path(folder_.path(), kDoneFiles[index]);
    if (lists[index] != (file_system_.info(path) ? file_system_.read_all(path) : "")) {
      folder_.publish_file(kDoneFiles[index], lists[index]);
    }
  }
}

}  // namespace scull
