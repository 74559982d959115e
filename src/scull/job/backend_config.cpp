#include "scull/job/backend_config.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/config/settings.h"
#include "scull/job/cluster_config.h"
#include "scull/job/key_builders.h"
#include "scull/remote/any_file_system.h"

namespace scull {
namespace {

/// PaddleRec's stock file has this where the user's own file system belongs.
constexpr std::string_view kStockFileSystem = "afs://xxx.com";
constexpr std::string_view kLocalScheme = "file://";

std::string file_system_of(const Settings& settings) {
  std::string name = settings.text_or_empty("config.fs_name");
  if (name == kStockFileSystem || name.starts_with(kLocalScheme)) return "";
  check_url(name, settings.where("config.fs_name"));
  return name;
}

/// A bare path lies on `fs_name`, or without one on the machines' own disks.
std::string place_of(const Settings& settings, std::string_view key, const std::string& fs_name) {
  std::string path = settings.text_or_empty(key);
  if (path.starts_with(kLocalScheme)) return canonical_path(path.substr(kLocalScheme.size()));
  check_url(path, settings.where(key));
  if (path.empty() || is_url(path)) return path;
  if (fs_name.empty()) return canonical_path(path);
  return join_path(fs_name, path.substr(std::min(path.find_first_not_of('/'), path.size())));
}

Submission::Cluster cluster_of(const Settings& settings, Submission& job) {
  const std::string backend = settings.text_or_empty("backend");
  std::string type = settings.text_or_empty("cluster_type");
  const std::string implied = backend == "kubernetes"    ? "k8s"
                              : backend == "paddlecloud" ? ""
                                                         : backend;
  if (type.empty()) type = implied;
  if (type.empty()) fail("{}: cluster_type is missing. Set it to mpi or k8s", job.path);
  if (!implied.empty() && implied != type) {
    fail("{} is {}, and backend is {}", settings.where("cluster_type"), type, backend);
  }
  if (backend == "paddlecloud") {
    job.notes.push_back(
        fmt::format("PaddleCloud is private to Baidu, so the job goes to your own {} cluster",
                    type == "mpi" ? "MPI" : "Kubernetes"));
  }
  return type == "mpi" ? Submission::Cluster::kMpi : Submission::Cluster::kKubernetes;
}

void read_transfers(const ConfigNode& root, const Settings& settings, Submission& job) {
  job.fs_name = file_system_of(settings);
  job.fs_ugi = settings.text_or_empty("config.fs_ugi");
  for (const char* key : {"config.fs_ugi", "submit.ak", "submit.sk"}) {
    if (std::string value = settings.text_or_empty(key); !value.empty())
      job.secrets.push_back(std::move(value));
  }
  for (const char* folder : {"train_data", "test_data", "thirdparty"}) {
    std::string source = place_of(settings, fmt::format("config.{}_path", folder), job.fs_name);
    if (!source.empty()) job.inputs[folder] = std::move(source);
  }
  job.output = place_of(settings, "config.output_path", job.fs_name);
  if (!settings.has("submit.files")) return;
  const std::vector<std::string>& given = settings.texts("submit.files");
  const bool is_list = std::ranges::any_of(flatten(root), [](const ConfigNode& node) {
    return node.key == "submit.files" && node.kind == ConfigNode::Kind::kList;
  });
  for (const std::string& entry : given) {
    // A list's items are whole globs, so that they may have spaces.
    const std::vector<std::string_view> globs =
        is_list ? std::vector<std::string_view>{entry} : split(entry, ' ');
    for (const std::string_view glob : globs) {
      if (!glob.empty()) job.files.emplace_back(glob);
    }
  }
}

/// PaddleRec's own Kubernetes back end has other names for some keys.
std::string_view either(const Settings& settings, std::string_view key, std::string_view other) {
  return !settings.given(key) && settings.has(other) ? other : key;
}

void read_resources(const Settings& settings, Submission& job) {
  job.nodes = settings.integer("submit.nodes");
  job.host_file = settings.text_or_empty("submit.hostfile");
  if (settings.has("submit.hosts")) job.hosts = settings.texts("submit.hosts");
  job.work_folder = settings.text_or_empty("submit.work_dir");
  job.image =
      settings.text_or_empty(either(settings, "submit.image", "engine.submit.docker_image"));
  if (job.image.empty()) job.image = "scull:" SCULL_VERSION;
  job.group = settings.text_or_empty("submit.group");
  job.priority = settings.text("submit.priority");
  job.mount_point = settings.text_or_empty("config.afs_remote_mount_point");
  job.volume_claim = settings.text_or_empty("submit.volume_claim");
  job.env_secret = settings.text_or_empty("submit.env_secret");
  job.workers =
      settings.integer(either(settings, "submit.k8s_trainers", "engine.submit.trainer_num"));
  job.worker_cores = settings.real("submit.k8s_cpu_cores");
  job.worker_gpus = settings.integer("submit.k8s_gpu_card");
  job.servers = settings.integer(either(settings, "submit.k8s_ps_num", "engine.submit.server_num"));
  job.server_cores = settings.real("submit.k8s_ps_cores");
  job.memory = settings.text_or_empty(either(settings, "submit.memory", "engine.submit.memory"));
}

void add_notes(const Settings& settings, Submission& job) {
  if (settings.has("config.paddle_version") || settings.has("config.use_python3")) {
    job.notes.emplace_back(
        "paddle_version and use_python3 have no effect: the job runs Scull, and readers run under "
        "Python 3");
  }
  if (!settings.text_or_empty("submit.ak").empty() ||
      !settings.text_or_empty("submit.sk").empty()) {
    job.notes.emplace_back("ak and sk are for PaddleCloud alone, and are sent nowhere");
  }
  IdleKeys idle = settings.idle_keys();
  // With the space after its colon left out, a value is part of the key.
  for (std::string& key : idle.unknown) {
    if (const size_t colon = key.find(':'); colon != std::string::npos)
      key = key.substr(0, colon) + ":...'";
  }
  std::ranges::move(idle.warnings(), std::back_inserter(job.notes));
}

}  // namespace

const std::vector<Key>& backend_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  constexpr Bounds kCount{1, 1024};
  constexpr Bounds kCores{0.01, 1024};
  static const std::vector<Key> kAll{
      choice("backend", kOperational, "", "paddlecloud kubernetes k8s mpi",
             "`PaddleCloud` stands for your own cluster."),
      choice("cluster_type", kOperational, "", "mpi k8s", "Needed unless `backend` implies it."),
      text("config.fs_name", kOperational, "",
           "The file system of the four paths below, unless they name their own."),
      text("config.fs_ugi", kOperational, "", "`user,password` for it."),
      text("config.train_data_path", kOperational, "", "Is fetched to `./train_data`."),
      text("config.test_data_path", kOperational, "", "Is fetched to `./test_data`."),
      text("config.thirdparty_path", kOperational, "", "Is fetched to `./thirdparty`."),
      text("config.output_path", kOperational, "",
           "What the job writes is copied into a folder there, under its name."),
      text("config.afs_remote_mount_point", kOperational, "",
           "Is mounted at `./afs`: a path in `volume_claim`, or else on the pod's host."),
      text("config.paddle_version", kOperational, "", "Gets a note."),
      text("config.use_python3", kOperational, "", "Likewise."),
      text("submit.ak", kOperational, "", "For PaddleCloud. It is never shown or sent."),
      text("submit.sk", kOperational, "", "Likewise."),
      text("submit.job_name", kOperational, "PaddleRecClusterJob",
           "Names the job's objects and folders."),
      text("submit.start_cmd", kOperational, "",
           "What each process runs, in a shell; `scull run` on the config if not given."),
      texts("submit.files", kOperational,
            "Globs of the files that go with the config, with spaces between."),
      integer("submit.nodes", kOperational, "1", kCount, "MPI: the machines."),
      text("submit.hostfile", kOperational, "", "MPI: a file with a host on each line."),
      texts("submit.hosts", kOperational, "MPI: the hosts, in place of that file."),
      text("submit.work_dir", kOperational, "",
           "MPI: the job's folder, here and on each machine; `scull-jobs/NAME` if not given."),
      text("submit.image", kOperational, "",
           "Kubernetes: the image; `scull:VERSION` if not given."),
      text("submit.group", kOperational, "",
           "Kubernetes: the namespace; that of kubectl's context if not given."),
      choice("submit.priority", kOperational, "high", "normal high very_high",
             "Kubernetes: the pods' priority."),
      text("submit.volume_claim", kOperational, "",
           "Kubernetes: a PersistentVolumeClaim to mount at `./afs`."),
      text("submit.env_secret", kOperational, "",
           "Kubernetes: a Secret of yours, whose keys become environment variables."),
      integer("submit.k8s_trainers", kOperational, "1", kCount, "The workers."),
      real("submit.k8s_cpu_cores", kOperational, "1", kCores, "The cores of each."),
      integer("submit.k8s_gpu_card", kOperational, "0", {0, 64},
              "The GPUs of each, in the mode `collective`."),
      integer("submit.k8s_ps_num", kOperational, "1", kCount, "The servers."),
      real("submit.k8s_ps_cores", kOperational, "1", kCores, "The cores of each."),
      text("submit.memory", kOperational, "", "Kubernetes: each pod's memory, such as `8Gi`."),
      text("engine.job_name", kOperational, "", "Another name for `submit.job_name`."),
      text("engine.submit.docker_image", kOperational, "", "For `submit.image`."),
      integer("engine.submit.trainer_num", kOperational, "", kCount, "For `submit.k8s_trainers`."),
      integer("engine.submit.server_num", kOperational, "", kCount, "For `submit.k8s_ps_num`."),
      text("engine.submit.memory", kOperational, "", "For `submit.memory`."),
  };
  return kAll;
}

Submission read_submission(FileSystem& file_system, const std::string& path) {
  const ConfigNode root = parse_yaml(file_system.read_all(path), path);
  if (root.kind != ConfigNode::Kind::kMap) {
    fail("{}: a backend file needs the key cluster_type and the section submit", path);
  }
  const Settings settings(
      root,
      keys::joined({backend_keys(), communication_keys(),
                    keys::without_effect({"engine.submit.storage", "engine.submit.log_level"})}));
  Submission job;
  job.path = path;
  job.cluster = cluster_of(settings, job);
  job.job_name = settings.text(either(settings, "submit.job_name", "engine.job_name"));
  job.start_command = trim(settings.text_or_empty("submit.start_cmd"));
  read_transfers(root, settings, job);
  read_resources(settings, job);
  for (const Key& key : communication_keys()) {
    if (!settings.given(key.name)) continue;
    job.flags[std::string(key.name.substr(key.name.rfind('.') + 1))] =
        std::to_string(settings.integer(key.name));
  }
  add_notes(settings, job);
  return job;
}

}  // namespace scull
