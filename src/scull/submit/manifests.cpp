#include "scull/submit/manifests.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cmath>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/dist/token.h"

namespace scull::submit {
namespace {

using Object = nlohmann::ordered_json;

constexpr int kPort = 6170;
constexpr int kUser = 1000;
constexpr const char* kWorkFolder = "/mnt/scull/work";
constexpr const char* kFilesFolder = "/mnt/scull/files";
constexpr const char* kTokenKey = "SCULL_TOKEN";
constexpr const char* kUgiKey = "SCULL_FS_UGI";

std::string base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

bool is_text(const std::string& bytes) {
  const auto dump = [&](Object::error_handler_t handler) {
    return Object(bytes).dump(-1, ' ', false, handler);
  };
  return bytes.find('\0') == std::string::npos &&
         dump(Object::error_handler_t::ignore) == dump(Object::error_handler_t::replace);
}

/// Kubernetes would replace `$(NAME)` in a variable's value.
std::string unexpanded(const std::string& text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  return escaped;
}

Object variable(const std::string& name, const std::string& value) {
  return {{"name", name}, {"value", value}};
}

Object variable_from(const std::string& name, const char* kind, Object source) {
  return {{"name", name}, {"valueFrom", {{kind, std::move(source)}}}};
}

void check_name(const std::string& path, std::string_view key, const std::string& name) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '.';
  };
  if (std::ranges::all_of(name, is_plain) && !name.starts_with('-')) return;
  fail("{}: submit.{} is {}, and a name in Kubernetes has only lower-case letters, digits, - and .",
       path, key, quote(name));
}

class ManifestWriter {
 public:
  ManifestWriter(const Submission& job, const ClusterSpec& spec, Package package)
      : job_(job), spec_(spec), package_(std::move(package)), name_(label_of(job.job_name)) {
    check_name(job.path, "group", job.group);
    check_name(job.path, "volume_claim", job.volume_claim);
    check_name(job.path, "env_secret", job.env_secret);
    Recipe& recipe = package_.recipe;
    recipe.work_folder = kWorkFolder;
    recipe.files_folder = kFilesFolder;
    for (auto& input : recipe.inputs) input.second = in_pod(input.second);
    recipe.output = in_pod(recipe.output);
    // Pods may have to wait for a machine and for their image.
    recipe.environment.try_emplace("FLAGS_rpc_deadline", "300000");
    recipe.environment["GRPC_DNS_RESOLVER"] = "native";
  }

  std::vector<Object> write(bool with_secrets) const {
    std::vector<Object> objects{config_map(), secret(with_secrets)};
    if (spec_.mode == ClusterSpec::Mode::kCollective) {
      objects.push_back(mpi_job());
    } else {
      objects.insert(objects.end(), {service(), indexed_job("server", job_.servers),
                                     indexed_job("worker", job_.workers)});
    }
    return objects;
  }

 private:
  /// Of this machine's paths, a pod has only those that it mounts.
  std::string in_pod(const std::string& path) const {
    if (path.empty() || is_url(path)) return path;
    for (const std::string& mounted : {canonical_path("afs"), canonical_path(job_.mount_point)}) {
      const bool has_mount = !job_.mount_point.empty() ||
                             (!job_.volume_claim.empty() && mounted == canonical_path("afs"));
      if (has_mount && (path + "/").starts_with(mounted + "/"))
        return join_path(kWorkFolder, "afs") + path.substr(mounted.size());
    }
    fail("{}: a pod cannot reach {}. Give a path under the mount point or ./afs, or a remote one",
         job_.path, quote(path));
  }

  Object object(const char* version, const char* kind, const std::string& name) const {
    Object metadata{{"name", name}};
    if (!job_.group.empty()) metadata["namespace"] = job_.group;
    metadata["labels"][kJobLabel] = name_;
    metadata["annotations"]["scull-job-name"] = job_.job_name;
    return {{"apiVersion", version}, {"kind", kind}, {"metadata", metadata}};
  }

  Object config_map() const {
    constexpr size_t kMostBytes = 1'000'000;
    Object map = object("v1", "ConfigMap", name_);
    size_t bytes = 0;
    for (const StagedFile& file : package_.files) {
      bytes += file.bytes.size();
      if (file.holds_secrets) continue;
      if (is_text(file.bytes)) {
        map["data"][file.key] = file.bytes;
      } else {
        map["binaryData"][file.key] = base64(file.bytes);
      }
    }
    if (bytes > kMostBytes) {
      fail(
          "{}: submit.files come to {}, and Kubernetes takes 1 MB. Put the large ones under the "
          "mount point or in thirdparty_path",
          job_.path, format_bytes(static_cast<double>(bytes)));
    }
    return map;
  }

  Object secret(bool with_values) const {
    Object secret = object("v1", "Secret", name_);
    const auto add = [&](const std::string& key, const std::string& value) {
      secret["data"][key] = with_values ? base64(value) : "";
    };
    add(kTokenKey, dist::make_token());
    if (!job_.fs_ugi.empty()) add(kUgiKey, job_.fs_ugi);
    for (const StagedFile& file : package_.files) {
      if (file.holds_secrets) add(file.key, file.bytes);
    }
    return secret;
  }

  Object service() const {
    Object service = object("v1", "Service", name_);
    Object& spec = service["spec"];
    spec["clusterIP"] = "None";
    spec["publishNotReadyAddresses"] = true;
    spec["selector"][kJobLabel] = name_;
    spec["ports"].push_back({{"name", "shards"}, {"port", kPort}});
    return service;
  }

  Object common_variables(double cores) const {
    const auto from_secret = [&](const char* key) {
      return variable_from(key, "secretKeyRef", {{"name", name_}, {"key", key}});
    };
    Object all = Object::array({variable(kRecipeVariable, unexpanded(package_.recipe.text())),
                                variable("CPU_NUM", fmt::format("{}", std::ceil(cores))),
                                from_secret(kTokenKey)});
    if (!job_.fs_ugi.empty()) all.push_back(from_secret(kUgiKey));
    return all;
  }

  void add_mount_point(Object& pod, Object& container) const {
    if (job_.mount_point.empty() && job_.volume_claim.empty()) return;
    const std::string& path = job_.mount_point;
    if (std::ranges::count(split(path, '/'), "..") > 0 ||
        (job_.volume_claim.empty() && !path.starts_with('/'))) {
      fail("{}: config.afs_remote_mount_point is {}, and must be a path from / without ..",
           job_.path, quote(path));
    }
    Object volume{{"name", "afs"}};
    Object mount{{"name", "afs"}, {"mountPath", join_path(kWorkFolder, "afs")}};
    if (job_.volume_claim.empty()) {
      volume["hostPath"] = {{"path", path}, {"type", "Directory"}};
    } else {
      volume["persistentVolumeClaim"]["claimName"] = job_.volume_claim;
      if (const size_t start = path.find_first_not_of('/'); start != std::string::npos)
        mount["subPath"] = path.substr(start);
    }
    pod["volumes"].push_back(volume);
    container["volumeMounts"].push_back(mount);
  }

  void add_volumes(Object& pod, Object& container) const {
    Object sources = Object::array({Object{{"configMap", {{"name", name_}}}}});
    Object items;
    for (const StagedFile& file : package_.files) {
      if (file.holds_secrets) items.push_back({{"key", file.key}, {"path", file.key}});
    }
    if (!items.empty()) sources.push_back({{"secret", {{"name", name_}, {"items", items}}}});
    pod["volumes"].push_back({{"name", "work"}, {"emptyDir", Object::object()}});
    pod["volumes"].push_back({{"name", "files"}, {"projected", {{"sources", sources}}}});
    container["volumeMounts"].push_back({{"name", "work"}, {"mountPath", kWorkFolder}});
    container["volumeMounts"].push_back(
        {{"name", "files"}, {"mountPath", kFilesFolder}, {"readOnly", true}});
    add_mount_point(pod, container);
  }

  /// `container` has its command and variables.
  Object pod_template(const std::string& role, Object container, double cores) const {
    container["name"] = "scull";
    container["image"] = job_.image;
    Object& resources = container["resources"];
    resources["requests"]["cpu"] = resources["limits"]["cpu"] =
        fmt::format("{}m", std::llround(1000 * cores));
    if (!job_.memory.empty())
      resources["requests"]["memory"] = resources["limits"]["memory"] = job_.memory;
    if (!job_.env_secret.empty())
      container["envFrom"].push_back({{"secretRef", {{"name", job_.env_secret}}}});
    container["securityContext"]["allowPrivilegeEscalation"] = false;
    container["securityContext"]["capabilities"]["drop"].push_back("ALL");

    Object pod{{"restartPolicy", "OnFailure"},
               {"automountServiceAccountToken", false},
               {"enableServiceLinks", false},
               {"terminationGracePeriodSeconds", 300}};
    pod["securityContext"] = {{"runAsNonRoot", true},
                              {"runAsUser", kUser},
                              {"runAsGroup", kUser},
                              {"fsGroup", kUser},
                              {"fsGroupChangePolicy", "OnRootMismatch"},
                              {"seccompProfile", {{"type", "RuntimeDefault"}}}};
    if (const Object priority = priority_class(job_); !priority.is_null())
      pod["priorityClassName"] = priority["metadata"]["name"];
    if (role != "launcher") add_volumes(pod, container);
    pod["containers"].push_back(container);
    return {{"metadata", {{"labels", {{kJobLabel, name_}, {kRoleLabel, role}}}}}, {"spec", pod}};
  }

  Object indexed_job(const std::string& role, int64_t count) const {
    const bool is_server = role == "server";
    const double cores = is_server ? job_.server_cores : job_.worker_cores;
    const auto server_host = [&](const auto& index) {
      return fmt::format("{0}-server-{1}.{0}", name_, index);
    };
    std::vector<std::string> servers;
    servers.reserve(job_.servers);
    for (int64_t index = 0; index < job_.servers; ++index)
      servers.push_back(fmt::format("{}:{}", server_host(index), kPort));

    Object container;
    container["command"] = Object::array({"scull", "job", "node", "pod"});
    Object variables = common_variables(cores);
    variables.push_back(variable("TRAINING_ROLE", is_server ? "PSERVER" : "TRAINER"));
    variables.push_back(variable("PADDLE_PSERVERS_IP_PORT_LIST", join(servers, ",")));
    variables.push_back(variable("PADDLE_TRAINERS_NUM", std::to_string(job_.workers)));
    variables.push_back(variable_from(
        "PADDLE_TRAINER_ID", "fieldRef",
        {{"fieldPath", "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}));
    if (is_server) {
      variables.push_back(variable("POD_IP", server_host("$(PADDLE_TRAINER_ID)")));
      variables.push_back(variable("PADDLE_PORT", std::to_string(kPort)));
      variables.push_back(
          variable_from("SCULL_LISTEN_HOST", "fieldRef", {{"fieldPath", "status.podIP"}}));
    }
    container["env"] = variables;

    Object job = object("batch/v1", "Job", fmt::format("{}-{}", name_, role));
    // When one process is lost for good, all exit, and each of those counts.
    job["spec"] = {{"completionMode", "Indexed"},
                   {"completions", count},
                   {"parallelism", count},
                   {"backoffLimit", spec_.max_restarts == 0 ? 0 : spec_.max_restarts * count + 1},
                   {"template", pod_template(role, container, cores)}};
    job["spec"]["template"]["spec"]["subdomain"] = name_;
    return job;
  }

  Object mpi_job() const {
    Object launcher;
    launcher["env"] = common_variables(job_.worker_cores);
    Object command =
        Object::array({"mpirun", "-n", std::to_string(job_.workers), "--bind-to", "none"});
    // What sshd starts has none of its pod's variables.
    for (const Object& one : launcher["env"])
      command.insert(command.end(), {Object("-x"), one["name"]});
    for (const char* word : {"scull", "job", "node", "pod"}) command.push_back(word);
    launcher["command"] = command;

    Object worker;
    worker["command"] = Object::array({"/usr/sbin/sshd", "-De", "-f", "/home/scull/.sshd_config"});
    if (job_.worker_gpus > 0)
      worker["resources"]["limits"]["nvidia.com/gpu"] = std::to_string(job_.worker_gpus);

    Object job = object("kubeflow.org/v2beta1", "MPIJob", name_);
    Object& spec = job["spec"];
    spec["slotsPerWorker"] = 1;
    spec["sshAuthMountPath"] = "/home/scull/.ssh";
    spec["launcherCreationPolicy"] = "WaitForWorkersReady";
    spec["runPolicy"] = {{"cleanPodPolicy", "Running"}, {"backoffLimit", spec_.max_restarts}};
    spec["mpiReplicaSpecs"]["Launcher"] = {{"replicas", 1},
                                           {"template", pod_template("launcher", launcher, 1)}};
    spec["mpiReplicaSpecs"]["Worker"] = {
        {"replicas", job_.workers},
        {"template", pod_template("worker", worker, job_.worker_cores)}};
    // The operator takes it from beside the template.
    for (Object& replicas : spec["mpiReplicaSpecs"])
      replicas["template"]["spec"].erase("restartPolicy");
    return job;
  }

  const Submission& job_;
  const ClusterSpec& spec_;
  Package package_;
  std::string name_;
};

}  // namespace

Object priority_class(const Submission& job) {
  if (job.priority == "normal") return nullptr;
  const bool is_high = job.priority == "high";
  return {
      {"apiVersion", "scheduling.k8s.io/v1"},
      {"kind", "PriorityClass"},
      {"metadata", {{"name", is_high ? "scull-high" : "scull-very-high"}}},
      {"value", is_high ? 1000 : 2000},
      {"preemptionPolicy", "Never"},
      {"description", "Scull's jobs of this priority are scheduled sooner, and evict nothing."}};
}

std::vector<Object> make_manifests(const Submission& job, const ClusterSpec& spec, Package package,
                                   bool with_secrets) {
  for (const std::string* text : {&job.job_name, &job.image, &job.mount_point, &job.memory}) {
    if (!is_text(*text)) fail("{}: {} is not UTF-8", job.path, quote(*text));
  }
  if (job.worker_gpus > 0 && spec.mode != ClusterSpec::Mode::kCollective) {
    log::warn("k8s_gpu_card is for the mode collective, so this job asks for no GPU");
  }
  if (job.output.empty()) {
    log::warn(
        "there is no config.output_path, so only what the job saves under ./afs or to a remote "
        "path outlasts its pods");
  }
  return ManifestWriter(job, spec, std::move(package)).write(with_secrets);
}

}  // namespace scull::submit
