#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scull/job/cluster_spec.h"

/// Training by several processes. docs/architecture.md describes who says what to whom.
namespace scull::dist {

/// Worker 0 is the chief. Shard 0 also has the hub and the ledger.
struct Rank {
  bool is_server = false;
  int index = 0;

  /// Such as `worker 2`.
  std::string name() const;
  bool operator==(const Rank&) const = default;
};

/// A process's place in its cluster.
struct Placement {
  Rank self;
  int workers = 1;
  /// `host:port` of each shard. In the mode collective, shard `i` is within worker `i`. Under MPI
  /// they are empty until the ranks have met.
  std::vector<std::string> shards;
  bool is_collective = false;
  /// Where this process listens, if not on the host that its address names.
  std::string listen_host;
  /// Empty for none.
  std::string token;
  bool is_under_mpi = false;
  /// For a job that asks for no number.
  int threads = 1;
  /// A local cluster's, where the chief keeps what must outlast a restart. Otherwise empty.
  std::string launch_folder;

  int shard_count() const { return static_cast<int>(shards.size()); }
  Rank holder_of(int shard) const { return {!is_collective, shard}; }
  bool holds_shard() const { return self.is_server || is_collective; }
  bool is_chief() const { return self == Rank(); }
  /// Whether a lost process may come back while the others wait.
  bool can_rejoin() const { return !is_under_mpi; }
};

/// From PaddleRec's role variables, or else MPI's; nothing if neither puts this process in a
/// cluster. The former are removed from the environment, so that a user's reader does not divide
/// its files once more. Call it before any thread is started.
std::optional<Placement> take_placement(const ClusterSpec& spec);

/// Files in a local cluster's folder: the config as the launcher read it, and one that says that a
/// process was asked to stop.
inline constexpr std::string_view kLaunchedConfig = "config";
inline constexpr std::string_view kStopMark = "stopped";
/// The text of the former, for a process of a local cluster.
std::optional<std::string> launched_config();

/// For a command that does not train: whether those variables leave its work to another process.
bool is_bystander();

/// The environment that `take_placement` makes this placement of.
std::vector<std::pair<std::string, std::string>> role_variables(const Placement& placement);

}  // namespace scull::dist
