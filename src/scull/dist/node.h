#pragma once

#include <atomic>
#include <exception>
#include <string>

#include "scull/base/error.h"
#include "scull/dist/placement.h"
#include "scull/dist/token.h"
#include "scull/dist/wire.pb.h"

namespace scull::dist {

/// The servers' weights are lost or no longer fit the workers, so the run goes back to its last
/// checkpoint. It is no `Error`, so that nothing tries to save.
class Rewound : public std::exception {
 public:
  const char* what() const noexcept override { return "the cluster has lost a process"; }
};

/// The chief has no more work for the others.
class Dismissed : public std::exception {};

/// Counts that any thread of a process adds to.
struct Traffic {
  std::atomic<int64_t> bytes_sent;
  std::atomic<int64_t> bytes_received;
  std::atomic<int64_t> retries;
  std::atomic<int64_t> most_calls;
  std::atomic<int64_t> pushes;
  std::atomic<int64_t> dense_fetches;
  std::atomic<int64_t> most_queued;

  /// With the process's time and memory.
  wire::Usage usage() const;
};

void raise_to(std::atomic<int64_t>& most, int64_t value);

/// Adds what was used between two readings.
void add_usage(const wire::Usage& before, const wire::Usage& after, wire::Usage& total);

/// What every part of a process knows about it and its cluster.
struct Node {
  Placement placement;
  ClusterSpec spec;
  Communication flags;
  uint64_t incarnation = random_number();
  Traffic traffic;

  double timeout() const { return spec.peer_timeout.value_or(flags.deadline.value_or(60)); }
  /// How long a call that has nothing to say is held.
  double hold() const { return std::min(1.0, timeout() / 16); }
  /// Such as `server 1 (10.0.0.7:6170)`.
  std::string shard_name(int shard) const;
  /// Equal among the processes of one cluster.
  std::string cluster_name() const;
  /// How long a connection may be unable to send before it is closed.
  int stall_milliseconds() const;
};

/// For the exception that is being handled.
wire::Verdict current_verdict();
/// Throws the error that has its exit status, or `Dismissed`.
[[noreturn]] void throw_verdict(const wire::Verdict& verdict);

wire::Reply reply_of(wire::Reply::Outcome outcome);
wire::Reply failure_of(const wire::Verdict& verdict);

wire::Verdict verdict_of(int status, const std::string& message);

}  // namespace scull::dist
