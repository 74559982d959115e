#include "scull/checkpoint/day_folders.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/checkpoint/saved_model.h"
#include "scull/job/calendar.h"

namespace scull {

std::string DayId::name() const {
  if (is_checkpoint) return fmt::format("{}/{}", day_name(day), pass);
  return pass == 0 ? day_name(day) + "/base" : fmt::format("{}/delta-{}", day_name(day), pass);
}

std::optional<DayId> DayId::parse(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '/');
  const std::optional<int64_t> day = parse_day(parts[0]);
  if (!day || parts.size() != 2) return std::nullopt;
  const DayId id{*day, parse_integer(split(parts[1], '-').back()).value_or(0),
                 parse_integer(parts[1]).has_value()};
  return id.name() == name ? std::optional(id) : std::nullopt;
}

std::vector<DayId> list_day_models(FileSystem& file_system, const std::string& run) {
  std::vector<DayId> ids;
  if (!file_system.is_folder(run)) return ids;
  for (const std::string& day : file_system.list(run)) {
    if (!parse_day(day) || !file_system.is_folder(join_path(run, day))) continue;
    for (const std::string& entry : file_system.list(join_path(run, day))) {
      const std::string name = join_path(day, entry);
      const std::optional<DayId> id = DayId::parse(name);
      if (id && has_manifest(file_system, join_path(run, name))) ids.push_back(*id);
    }
  }
  std::ranges::sort(ids);
  return ids;
}

std::optional<DayId> newest_version(FileSystem& file_system, const std::string& run) {
  const std::vector<DayId> ids = list_day_models(file_system, run);
  if (ids.empty()) return std::nullopt;
  return std::ranges::max(ids, {},
                          [](const DayId& id) { return std::pair(!id.is_checkpoint, id); });
}

}  // namespace scull
