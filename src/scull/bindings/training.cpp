#include "scull/bindings/training.h"

#include "scull/base/json_text.h"
#include "scull/engine/hooks.h"
#include "scull/engine/report_json.h"
#include "scull/engine/train.h"
#include "scull/remote/any_file_system.h"

namespace scull::bindings {
namespace {

using Json = nlohmann::ordered_json;

/// What is quoted stays text, so that a column named `007` keeps its name.
Json scalar_of(const ConfigNode& node) {
  const Json typed = node.is_quoted ? Json() : Json::parse(node.text, nullptr, false);
  return typed.is_number() || typed.is_boolean() ? typed : Json(node.text);
}

Json value_of(const ConfigNode& node) {
  if (node.kind == ConfigNode::Kind::kNull) return nullptr;
  if (node.kind == ConfigNode::Kind::kScalar) return scalar_of(node);
  const bool is_list = node.kind == ConfigNode::Kind::kList;
  Json all = is_list ? Json::array() : Json::object();
  for (const ConfigNode& child : node.children) {
    (is_list ? all.emplace_back() : all[child.key]) = value_of(child);
  }
  return all;
}

Json keys_of(const ConfigNode& root) {
  Json keys = Json::object();
  for (const ConfigNode& node : flatten(root)) keys[node.key] = value_of(node);
  return keys;
}

}  // namespace

std::string read_config_keys(const JobRequest& request) {
  return json_text(keys_of(read_config(any_file_system(), request)));
}

std::string guess_config_keys(StarterRequest request) {
  std::erase_if(request.overrides, [](const std::string& assignment) {
    return !is_starter_key(assignment.substr(0, assignment.find('=')));
  });
  request.out = std::string(kStandardStream);
  const StarterConfig config = make_starter_config(any_file_system(), request);
  const Json keys = keys_of(parse_yaml(config.text, "the guess"));
  return json_text({{"keys", keys}, {"left_out", config.left_out}});
}

std::string train_all(const TrainingRequest& request, LoadedModel& model) {
  FileSystem& file_system = any_file_system();
  std::vector<Job> jobs = load_jobs(file_system, request.job);
  std::erase_if(jobs, [](const Job& job) { return !job.train; });
  if (jobs.empty()) fail("{}: no runner trains", request.job.config_path);
  TrainReport report;
  for (Job& job : jobs) {
    SCULL_ASSERT(job.train.has_value());
    if (job.cluster.start != ClusterSpec::Start::kIfLaunched) {
      fail("{} asks for a cluster, which only the command `scull train` starts",
           request.job.config_path);
    }
    TrainJob& training = *job.train;
    if (request.warm_start) training.supervision.warm_start = request.warm_start;
    if (&job == &jobs.back() && training.checkpoints.folder.empty()) {
      training.checkpoints.folder = request.spare_folder;
    }
    Context context(file_system, job.runtime);
    report = train(context, training, {.fresh = request.fresh});
    run_terminal_hook(job, report, {});
  }
  Json result = to_json(report);
  result.update(outcome_to_json(report));
  result["description"] = Json::parse(model.open(report.model));
  return json_text(result);
}

}  // namespace scull::bindings
