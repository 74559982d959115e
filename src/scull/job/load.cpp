#include "scull/job/load.h"

#include <algorithm>

#include "scull/job/cluster_config.h"
#include "scull/job/dialect18.h"
#include "scull/job/dialect2.h"
#include "scull/job/key_builders.h"
#include "scull/job/keys.h"
#include "scull/job/package_path.h"
#include "scull/job/runner_lists.h"

namespace scull {
namespace {

std::string find_config(FileSystem& file_system, const std::string& given) {
  const std::optional<std::string> folder = package_folder(given);
  if (!folder || file_system.info(given)) return given;
  std::string path = in_package(file_system, join_path(*folder, "config.yaml"));
  if (!file_system.info(path)) {
    fail(
        "{} stands for {}, which is neither under PADDLEREC_HOME nor in the working directory. Set "
        "that variable to PaddleRec's folder",
        given, path);
  }
  return path;
}

bool has_runners(const ConfigNode& root) {
  const ConfigNode* runner = root.find("runner");
  return runner != nullptr && runner->kind == ConfigNode::Kind::kList;
}

/// Without the keys that only a model could tell from slips of the pen.
Settings runner_settings(const ConfigNode& root, const std::vector<Key>& of_dialect) {
  const std::vector<Key> keys = keys::joined({of_dialect, shared_keys()});
  ConfigNode known{.kind = ConfigNode::Kind::kMap, .children = flatten(root)};
  std::erase_if(known.children, [&](const ConfigNode& node) {
    const bool is_runners = node.key.starts_with("runner.") || node.key.starts_with("train.");
    return !is_runners || std::ranges::count(keys, node.key, &Key::name) == 0;
  });
  return {known, keys};
}

ClusterRequest request_of(const Settings& settings, ClusterSpec spec) {
  const bool has_threads = settings.has("runner.threads");
  return {std::move(spec), has_threads ? static_cast<int>(settings.integer("runner.threads")) : 0,
          /*trains=*/true};
}

}  // namespace

JobRequest with_config_text(FileSystem& file_system, JobRequest request) {
  if (request.config_text) return request;
  const std::string path = find_config(file_system, request.config_path);
  if (file_system.is_folder(path)) {
    fail("{} is a folder. Give -m a config file, such as {}", path, join_path(path, "config.yaml"));
  }
  request.config_text = file_system.read_all(path);
  return request;
}

ConfigNode read_config(FileSystem& file_system, const JobRequest& request) {
  const std::string path = find_config(file_system, request.config_path);
  ConfigNode root =
      parse_yaml(with_config_text(file_system, request).config_text.value_or(""), path);
  if (root.kind != ConfigNode::Kind::kMap) {
    fail("{}: a config needs the sections runner and hyper_parameters, but this file holds {}",
         path, root.describe());
  }
  return root;
}

std::vector<Job> load_jobs(FileSystem& file_system, const JobRequest& request,
                           const StockFiles& stock) {
  const std::string path = find_config(file_system, request.config_path);
  ConfigNode root = read_config(file_system, request);
  if (has_runners(root)) {
    return read_dialect18(file_system, path, std::move(root), request, stock);
  }
  std::vector<Job> jobs;
  jobs.push_back(read_dialect2(file_system, path, std::move(root), request, stock));
  return jobs;
}

Job load_job(FileSystem& file_system, const JobRequest& request, const StockFiles& stock) {
  return std::move(load_jobs(file_system, request, stock).front());
}

ClusterRequest load_cluster(FileSystem& file_system, const JobRequest& request) {
  ConfigNode root = read_config(file_system, request);
  if (!has_runners(root)) {
    for (const std::string& assignment : request.overrides) apply_override(root, assignment);
    const Settings settings = runner_settings(root, dialect2_keys());
    return request_of(settings, read_cluster(settings));
  }
  const std::string path = find_config(file_system, request.config_path);
  const RunnerLists lists(file_system, path, std::move(root), request.overrides,
                          path != request.config_path);
  ClusterRequest found;
  for (const ConfigNode* runner : lists.runners()) {
    const Settings settings =
        runner_settings(lists.view(*runner, *lists.phases_of(*runner).front()), dialect18_keys());
    if (settings.text("runner.class") == "infer") continue;
    ClusterRequest asked = request_of(settings, read_runner_cluster(settings));
    if (asked.spec.start != ClusterSpec::Start::kIfLaunched) return asked;
    if (!found.trains) found = std::move(asked);
  }
  return found;
}

}  // namespace scull
