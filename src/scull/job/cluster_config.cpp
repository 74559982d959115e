#include "scull/job/cluster_config.h"

#include <algorithm>
#include <array>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {
namespace {

using ClusterMode = ClusterSpec::Mode;

constexpr std::array<std::string_view, 5> kModeNames{"sync", "async", "half_async", "geo",
                                                     "collective"};
constexpr std::string_view kSyncMode = "runner.sync_mode";
constexpr std::string_view kWorkerNum = "runner.worker_num";
constexpr std::string_view kServerNum = "runner.server_num";
constexpr std::string_view kGeoStep = "runner.geo_step";
constexpr std::string_view kFlagSection = "config.communicator.";

ClusterSpec::Tls read_tls(const Settings& settings) {
  const std::array<std::string_view, 3> files{"runner.tls.certificate", "runner.tls.key",
                                              "runner.tls.authority"};
  const auto has = [&](std::string_view key) { return settings.has(key); };
  if (std::ranges::none_of(files, has) && !has("runner.tls.server_name")) return {};
  if (!has(files[0]) || !has(files[1])) fail("runner.tls needs both a certificate and a key");
  ClusterSpec::Tls tls;
  tls.certificate = local_path(settings, files[0]);
  tls.key = local_path(settings, files[1]);
  tls.authority = has(files[2]) ? local_path(settings, files[2]) : tls.certificate;
  tls.server_name = settings.text_or_empty("runner.tls.server_name");
  return tls;
}

ClusterSpec read_shared_keys(const Settings& settings, std::string_view mode_key,
                             bool is_collective) {
  ClusterSpec spec;
  const auto* const named = std::ranges::find(kModeNames, settings.text(mode_key));
  if (is_collective || settings.text(kFleetModeKey) == "collective") {
    spec.mode = ClusterMode::kCollective;
  } else if (named != kModeNames.end()) {
    spec.mode = static_cast<ClusterMode>(named - kModeNames.begin());
  } else {
    spec.obstacle = fmt::format("{} is {}, which needs GPUs on servers. Use async",
                                settings.where(mode_key), settings.text(mode_key));
  }
  if (settings.text("runner.precision") == "float64") {
    spec.obstacle = settings.where("runner.precision") + " is float64, which only one process has";
  }
  spec.workers = static_cast<int>(settings.integer(kWorkerNum));
  spec.servers = settings.has(kServerNum) ? static_cast<int>(settings.integer(kServerNum)) : 1;
  spec.has_server_count = settings.has(kServerNum);
  if (spec.mode == ClusterMode::kCollective) {
    spec.servers = 0;
  } else if (spec.servers == 0 && spec.obstacle.empty()) {
    spec.obstacle = settings.where(kServerNum) + " is 0, and only the mode collective needs none";
  }
  spec.geo_step = settings.integer(kGeoStep);
  if (settings.has("runner.max_staleness")) {
    spec.max_staleness = settings.integer("runner.max_staleness");
  }
  if (settings.has("runner.peer_timeout")) spec.peer_timeout = settings.real("runner.peer_timeout");
  spec.max_restarts = settings.integer("runner.max_restarts");
  spec.max_message_bytes = settings.integer("runner.max_message_mb") * 1'000'000;
  spec.log_folder = local_path(settings, "runner.log_dir");
  spec.interface = settings.text_or_empty("runner.network_interface");
  spec.tls = read_tls(settings);
  return spec;
}

/// The flags that are set, as a flat map in which the file's come last.
ConfigNode given_flags(FileSystem& file_system, const std::string& backend_path) {
  ConfigNode flags{.kind = ConfigNode::Kind::kMap};
  for (const Key& key : communication_keys()) {
    const std::string variable(key.name.substr(kFlagSection.size()));
    const std::string value = environment_value(variable.c_str());
    if (value.empty()) continue;
    flags.children.push_back({ConfigNode::Kind::kScalar, std::string(key.name),
                              "the environment variable " + variable, value});
  }
  if (backend_path.empty()) return flags;
  const ConfigNode backend = parse_yaml(file_system.read_all(backend_path), backend_path);
  if (backend.kind != ConfigNode::Kind::kMap) {
    fail("{}: a backend file needs the section config, but this one holds {}", backend_path,
         backend.describe());
  }
  for (ConfigNode& node : flatten(backend)) {
    if (node.key.starts_with(kFlagSection)) flags.children.push_back(std::move(node));
  }
  return flags;
}

}  // namespace

std::string_view to_string(ClusterSpec::Mode mode) { return kModeNames[static_cast<int>(mode)]; }

std::vector<Key> cluster_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  return {
      integer(kWorkerNum, kOperational, "1", {1, 1024},
              "The workers of a [local cluster](clusters.md). In the 2.x dialect, more than one "
              "starts it."),
      integer(kServerNum, kOperational, "", {0, 1024},
              "Its servers, or under `mpirun` the ranks that serve; 1 if not given. In the 2.x "
              "dialect, any above 0 starts a local cluster."),
      choice(kSyncMode, kOperational, "async", "sync async half_async geo collective heter gpubox",
             "[How workers share what they learn](clusters.md#modes). The last two are errors on "
             "a cluster."),
      choice(kFleetModeKey, kOperational, "ps", "ps pslib collective",
             "`collective` is that mode. `pslib` makes the tables of slots "
             "[hashed](tables.md#table-parameters)."),
      integer(kGeoStep, kOperational, "100", {1}, "In `geo`, a worker's steps between exchanges."),
      integer("runner.max_staleness", kOperational, "", {0},
              "How many other gradients may be applied between the reading of the weights and a "
              "gradient's own turn. [Chosen from the workers and queues](clusters.md#staleness) if "
              "not given."),
      real("runner.peer_timeout", kOperational, "", {0.5, 1e6},
           "After so many seconds of silence a process counts as lost; `FLAGS_rpc_deadline`, or "
           "else 60, if not given."),
      integer("runner.max_restarts", kOperational, "3", {},
              "How often a local cluster restarts what it has lost."),
      integer("runner.max_message_mb", kOperational, "256", {8, 2000},
              "The largest message that a process sends or takes."),
      text("runner.log_dir", kOperational, "logs",
           "Where a local cluster appends to a log for each process."),
      text("runner.network_interface", kOperational, "",
           "Under `mpirun` on several machines, the interface to listen on; the first that is up "
           "if not given."),
      text("runner.tls.certificate", kOperational, "", "The servers' certificate, in PEM form."),
      text("runner.tls.key", kOperational, "", "Its private key."),
      text("runner.tls.authority", kOperational, "",
           "What workers check it against; the certificate itself if not given."),
      text("runner.tls.server_name", kOperational, "",
           "The name in the certificate, if that does not have the servers' addresses."),
  };
}

ClusterSpec read_cluster(const Settings& settings) {
  ClusterSpec spec = read_shared_keys(settings, kSyncMode, settings.flag("runner.use_fleet"));
  if (spec.workers > 1 || (settings.has(kServerNum) && spec.servers > 0)) {
    spec.start = ClusterSpec::Start::kLocally;
  }
  return spec;
}

ClusterSpec read_runner_cluster(const Settings& settings) {
  constexpr std::string_view kPushNum = "train.strategy.mode.push_num";
  ClusterSpec spec = read_shared_keys(
      settings, settings.given(kSyncMode) ? kSyncMode : "runner.distribute_strategy", false);
  if (settings.has(kPushNum) && !settings.given(kGeoStep)) {
    spec.geo_step = settings.integer(kPushNum);
  }
  const std::string& kind = settings.text("runner.class");
  if (kind == "local_cluster_train") spec.start = ClusterSpec::Start::kLocally;
  if (kind == "cluster_train") spec.start = ClusterSpec::Start::kSubmitted;
  return spec;
}

const std::vector<Key>& communication_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  static const std::vector<Key> kAll{
      integer("config.communicator.FLAGS_communicator_send_queue_size", kOperational, "1",
              {1, 1000},
              "In `async`, the gradients that may wait to be sent. A full queue stops the worker."),
      integer("config.communicator.FLAGS_communicator_max_merge_var_num", kOperational, "1",
              {1, 1000}, "In `async`, the gradients that are merged into one update."),
      integer("config.communicator.FLAGS_communicator_is_sgd_optimizer", kOperational, "", {0, 1},
              "1 sums them and 0 averages them. If not given, only SGD sums."),
      integer("config.communicator.FLAGS_communicator_send_wait_times", kOperational, "5",
              {0, 1000}, "Fewer are sent once none has come for this many times 10 ms."),
      integer("config.communicator.FLAGS_communicator_max_send_grad_num_before_recv", kOperational,
              "1", {1},
              "In `async`, the gradients that go out before dense weights are fetched "
              "anew."),
      integer("config.communicator.FLAGS_communicator_min_send_grad_num_before_recv", kOperational,
              "", {1}, "A later name for that."),
      integer("config.communicator.FLAGS_communicator_thread_pool_size", kOperational, "32",
              {1, 1e6}, "The servers that one push or pull talks to at a time."),
      integer("config.communicator.FLAGS_communicator_fake_rpc", kOperational, "0", {0, 1},
              "1 sends no weights or gradients, for timing. Nothing is learnt, saved or scored."),
      integer("config.communicator.FLAGS_rpc_retry_times", kOperational, "3", {0, 1000},
              "How often a call that fails is tried again, within the timeout."),
      integer("config.communicator.FLAGS_rpc_deadline", kOperational, "", {500, 1e9},
              "The default of `runner.peer_timeout`, in milliseconds."),
  };
  return kAll;
}

Communication read_communication(FileSystem& file_system, const std::string& backend_path) {
  const Settings settings(given_flags(file_system, backend_path), communication_keys());
  for (const std::string& warning : settings.idle_keys().warnings()) log::warn("{}", warning);
  const auto flag = [&](std::string_view name) -> std::optional<int64_t> {
    const std::string key = fmt::format("{}FLAGS_{}", kFlagSection, name);
    return settings.has(key) ? std::optional(settings.integer(key)) : std::nullopt;
  };
  const auto own = [&](std::string_view name) {
    return flag(fmt::format("communicator_{}", name)).value_or(0);
  };
  Communication flags{.queue_size = own("send_queue_size"),
                      .most_merged = own("max_merge_var_num"),
                      .most_calls = static_cast<int>(own("thread_pool_size")),
                      .sends_per_fetch = flag("communicator_min_send_grad_num_before_recv")
                                             .value_or(own("max_send_grad_num_before_recv")),
                      .short_merge_waits = own("send_wait_times"),
                      .is_fake = own("fake_rpc") == 1,
                      .retries = static_cast<int>(flag("rpc_retry_times").value_or(0))};
  if (const auto sums = flag("communicator_is_sgd_optimizer")) flags.sums_merged = *sums == 1;
  if (const auto deadline = flag("rpc_deadline")) {
    flags.deadline = static_cast<double>(*deadline) / 1000;
  }
  return flags;
}

}  // namespace scull
