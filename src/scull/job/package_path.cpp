#include "scull/job/package_path.h"

#include <algorithm>

#include "scull/base/environment.h"

namespace scull {

std::optional<std::string> package_folder(std::string_view name) {
  constexpr std::string_view kPrefix = "paddlerec.";
  if (!name.starts_with(kPrefix) || name.find('/') != std::string_view::npos ||
      name.ends_with(".yaml") || name.ends_with(".yml")) {
    return std::nullopt;
  }
  std::string folder(name.substr(kPrefix.size()));
  std::ranges::replace(folder, '.', '/');
  return folder;
}

std::string in_package(FileSystem& file_system, const std::string& path) {
  const std::string home = environment_value("PADDLEREC_HOME");
  if (home.empty()) return path;
  const std::string inside = join_path(home, path);
  return file_system.info(inside) || !file_system.glob(inside).empty() ? inside : path;
}

}  // namespace scull
