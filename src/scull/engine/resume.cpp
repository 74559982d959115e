#include "scull/engine/resume.h"

#include <algorithm>

#include "scull/base/text.h"

namespace scull {
namespace {

std::vector<std::string> differences(const Manifest& saved, const Manifest& wanted) {
  std::vector<std::string> lines = changed_settings(saved.settings, wanted.settings);
  const auto [was, is] = std::ranges::mismatch(
      saved.data, wanted.data,
      [](const auto& a, const auto& b) { return a.size == b.size && a.checksum == b.checksum; });
  if (was == saved.data.end() && is == wanted.data.end()) return lines;
  const auto describe = [](auto file, const std::vector<FileFingerprint>& files) -> std::string {
    if (file == files.end()) return "nothing";
    return fmt::format("{} ({} bytes, checksum {})", file->name, file->size, file->checksum);
  };
  lines.push_back(fmt::format("the training data: was {}, is {}, as file number {}",
                              describe(was, saved.data), describe(is, wanted.data),
                              was - saved.data.begin() + 1));
  return lines;
}

}  // namespace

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

std::optional<SavedModel> find_resume_point(FileSystem& file_system, const RunFolder& folder,
                                            const Manifest& wanted) {
  const std::vector<CheckpointId> ids = folder.checkpoints();
  if (ids.empty()) return std::nullopt;
  const std::string path = folder.path_of(ids.back());
  std::optional<SavedModel> saved;
  std::vector<std::string> changes;
  try {
    saved.emplace(file_system, path);
    changes = differences(saved->manifest(), wanted);
    if (changes.empty()) saved->verify();
  } catch (const InputError& error) {
    fail("{}. Restore that file, or move {} away to go on from {}", error.what(), path,
         ids.size() > 1 ? folder.path_of(ids[ids.size() - 2]) : "the start");
  }
  if (!changes.empty()) {
    fail(
        "{} belongs to a different run:\n  {}\nAdd --fresh to move that run aside and start again, "
        "or "
        "choose another runner.model_save_path. This version has no --warm-start; "
        "runner.model_init_path starts a new run from weights of the same shapes",
        path, join(changes, "\n  "));
  }
  return saved;
}

}  // namespace scull
