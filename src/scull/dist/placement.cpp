#include "scull/dist/placement.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/file_system.h"
#include "scull/base/machine.h"
#include "scull/base/text.h"
#include "scull/dist/address.h"

namespace scull::dist {
namespace {

constexpr const char* kRole = "TRAINING_ROLE";
constexpr const char* kServerList = "PADDLE_PSERVERS_IP_PORT_LIST";
constexpr const char* kWorkerList = "PADDLE_TRAINER_ENDPOINTS";
constexpr const char* kWorkerCount = "PADDLE_TRAINERS_NUM";
constexpr const char* kWorkerIndex = "PADDLE_TRAINER_ID";
constexpr const char* kOwnHost = "POD_IP";
constexpr const char* kOwnPort = "PADDLE_PORT";
constexpr const char* kToken = "SCULL_TOKEN";
constexpr const char* kThreadCount = "CPU_NUM";
constexpr const char* kLaunchFolder = "SCULL_LAUNCH_FOLDER";
constexpr const char* kServerCount = "SCULL_SERVER_NUM";
constexpr int kMostRanks = 1024;

std::string variable(const char* name) { return std::string(trim(environment_value(name))); }

std::string needed(const char* name) {
  std::string value = variable(name);
  if (value.empty()) fail("the role variables lack {}", name);
  return value;
}

int number_in(const char* name, int least, int most) {
  const std::string text = needed(name);
  const std::optional<int64_t> number = parse_integer(text);
  if (!number || *number < least || *number > most) {
    fail("{} is {}, and must be a number from {} to {}", name, quote(text), least, most);
  }
  return static_cast<int>(*number);
}

/// Under either of the names that the common launchers of MPI use.
std::optional<int> mpi_number(const char* open_mpi_name, const char* mpich_name) {
  for (const char* name : {open_mpi_name, mpich_name}) {
    if (!variable(name).empty()) return number_in(name, 0, 2 * kMostRanks);
  }
  return std::nullopt;
}

int mpi_size() { return mpi_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE").value_or(1); }
int mpi_rank() { return mpi_number("OMPI_COMM_WORLD_RANK", "PMI_RANK").value_or(0); }

std::vector<std::string> addresses_in(const char* name) {
  const std::string list = needed(name);
  std::vector<std::string> addresses;
  for (const std::string_view part : split(list, ',')) {
    const std::string address(trim(part));
    const std::string host = host_of(address);
    const auto is_plain = [&](unsigned char c) {
      return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' ||
             (c == ':' && address.starts_with('['));
    };
    if (port_of(address) == 0 || host.empty() || !std::ranges::all_of(host, is_plain)) {
      fail("{} has {}, which is not of the form host:port", name, quote(address));
    }
    if (std::ranges::count(addresses, address) > 0) fail("{} has {} twice", name, address);
    addresses.push_back(address);
  }
  return addresses;
}

int own_shard(const std::vector<std::string>& shards) {
  const std::string host = needed(kOwnHost);
  const std::string port = ":" + needed(kOwnPort);
  const auto own = std::ranges::find_if(shards, [&](const std::string& address) {
    return host_of(address) == host && address.ends_with(port);
  });
  if (own == shards.end()) {
    fail("{}:{} is {}, which is not in {}", kOwnHost, kOwnPort, quote(host + port), kServerList);
  }
  return static_cast<int>(own - shards.begin());
}

/// A lone trainer without servers is how PaddleRec runs in one process.
bool has_role() {
  const std::string count = variable(kWorkerCount);
  return (!variable(kRole).empty() &&
          (variable(kRole) != "TRAINER" || !variable(kServerList).empty())) ||
         (!count.empty() && count != "1") || !variable(kLaunchFolder).empty();
}

Placement from_roles(const ClusterSpec& spec) {
  const std::string role = variable(kRole);
  if (!role.empty() && role != "TRAINER" && role != "PSERVER") {
    fail("{} is {}, and must be TRAINER or PSERVER", kRole, quote(role));
  }
  Placement placement;
  placement.is_collective = spec.mode == ClusterSpec::Mode::kCollective;
  placement.workers = number_in(kWorkerCount, 1, kMostRanks);
  placement.shards = addresses_in(placement.is_collective ? kWorkerList : kServerList);
  if (placement.is_collective && role == "PSERVER") {
    fail("{} is PSERVER, and the mode collective has no servers", kRole);
  }
  if (placement.is_collective && placement.shard_count() != placement.workers) {
    fail("{} has {} addresses, and {} is {}", kWorkerList, placement.shard_count(), kWorkerCount,
         placement.workers);
  }
  placement.self = role == "PSERVER"
                       ? Rank{true, own_shard(placement.shards)}
                       : Rank{false, number_in(kWorkerIndex, 0, placement.workers - 1)};
  placement.token = variable(kToken);
  if (!std::ranges::all_of(placement.token, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("{} may have only ASCII letters, digits and punctuation", kToken);
  }
  placement.threads =
      variable(kThreadCount).empty() ? available_cores() : number_in(kThreadCount, 1, 1024);
  placement.launch_folder = variable(kLaunchFolder);
  placement.listen_host = variable("SCULL_LISTEN_HOST");
  return placement;
}

Placement from_mpi(const ClusterSpec& spec) {
  const int size = mpi_size();
  const int rank = mpi_rank();
  const bool is_told = spec.servers > 0 && !variable(kServerCount).empty();
  const int servers = is_told ? number_in(kServerCount, 1, kMostRanks) : spec.servers;
  if (size <= servers) {
    fail("MPI has started {} ranks, and runner.server_num is {}, which leaves no worker", size,
         servers);
  }
  Placement placement;
  placement.is_under_mpi = true;
  placement.is_collective = spec.mode == ClusterSpec::Mode::kCollective;
  placement.workers = size - servers;
  placement.shards.resize(placement.is_collective ? size : servers);
  placement.self = rank < servers ? Rank{true, rank} : Rank{false, rank - servers};
  const int neighbours = mpi_number("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS").value_or(1);
  const int fair = static_cast<int>(std::thread::hardware_concurrency()) / std::max(neighbours, 1);
  placement.threads = std::clamp(fair, 1, available_cores());
  return placement;
}

void forget_roles() {
  for (const char* name : {kRole, kServerList, kWorkerList, kWorkerCount, kWorkerIndex, kToken,
                           kLaunchFolder, "PADDLE_CURRENT_ENDPOINT"}) {
    unsetenv(name);
  }
}

}  // namespace

std::string Rank::name() const {
  return fmt::format("{} {}", is_server ? "server" : "worker", index);
}

std::optional<Placement> take_placement(const ClusterSpec& spec) {
  if (!has_role() && mpi_size() <= 1) return std::nullopt;
  if (!spec.obstacle.empty()) throw InputError(spec.obstacle);
  Placement placement = has_role() ? from_roles(spec) : from_mpi(spec);
  forget_roles();
  return placement;
}

std::optional<std::string> launched_config() {
  const std::string folder = variable(kLaunchFolder);
  if (folder.empty()) return std::nullopt;
  return local_file_system().read_all(join_path(folder, kLaunchedConfig));
}

bool is_bystander() {
  if (!has_role()) return mpi_size() > 1 && mpi_rank() > 0;
  const bool is_first = variable(kRole) != "PSERVER" && number_in(kWorkerIndex, 0, kMostRanks) == 0;
  forget_roles();
  return !is_first;
}

std::vector<std::pair<std::string, std::string>> role_variables(const Placement& placement) {
  const std::string& own = placement.shards[placement.holds_shard() ? placement.self.index : 0];
  return {{kRole, placement.self.is_server ? "PSERVER" : "TRAINER"},
          {placement.is_collective ? kWorkerList : kServerList, join(placement.shards, ",")},
          {kWorkerCount, std::to_string(placement.workers)},
          {kWorkerIndex, std::to_string(placement.self.index)},
          {kOwnHost, host_of(own)},
          {kOwnPort, std::to_string(port_of(own))},
          {kToken, placement.token},
          {kThreadCount, std::to_string(placement.threads)},
          {kLaunchFolder, placement.launch_folder}};
}

}  // namespace scull::dist
