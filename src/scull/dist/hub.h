#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "scull/base/stopwatch.h"
#include "scull/dist/node.h"

namespace scull::dist {

/// Knows which process has each rank and whether it lives, and decides for all how the job ends.
/// Every process keeps a heartbeat waiting here, so news reaches it at once. Safe to share between
/// threads.
class Hub {
 public:
  using IsCancelled = std::function<bool()>;

  explicit Hub(const Node& node);

  /// Answers a request to the hub. Any other it only refuses, if its sender does not have its rank.
  std::optional<wire::Reply> answer(const wire::Request& request, const IsCancelled& is_cancelled);

  /// Returns once all who can be told how the job has ended have been, and have confirmed a
  /// success.
  void await_farewells();

 private:
  struct Member {
    Rank rank;
    uint64_t incarnation = 0;
    std::string host;
    Stopwatch silence;
    /// Since its connection broke, if it has not been heard from since.
    std::optional<Stopwatch> cut_off;
    bool has_beat_waiting = false;
    bool is_told = false;
    /// Other processes that claim its rank, and since when.
    std::map<uint64_t, Stopwatch> rivals;
  };
  using Lock = std::unique_lock<std::mutex>;

  Member* find(const wire::Peer& peer);
  /// Throws if the rank is another's. Returns false while that is not clear yet.
  bool admit(Member& member, uint64_t incarnation);
  bool seems_gone(const Member& member) const;
  wire::Reply beat(Lock& lock, Member& member, const wire::Request& request,
                   const IsCancelled& is_cancelled);
  wire::Reply begin(Lock& lock);
  void tell_verdict(Member& member, wire::Reply& reply);
  void look_for_losses();
  void decide(const wire::Verdict& verdict);
  void wait_a_moment(Lock& lock);

  const Node& node_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Member> members_;  // Workers, then servers.
  std::set<uint64_t> retired_;
  uint64_t generation_ = 0;  // None while the chief has yet to begin one.
  bool must_stop_ = false;
  std::optional<wire::Verdict> verdict_;
  Stopwatch since_look_;
};

}  // namespace scull::dist
