#include "scull/dist/hub.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/log.h"

namespace scull::dist {
namespace {

/// Where no process can come back, one whose connection broke gets this long to make a new one.
constexpr double kReconnectSeconds = 0.3;
/// A process seems gone once it has missed so many heartbeats.
constexpr int kMissedBeats = 6;

}  // namespace

Hub::Hub(const Node& node) : node_(node) {
  const Placement& placement = node.placement;
  for (int worker = 0; worker < placement.workers; ++worker) {
    members_.emplace_back().rank = {false, worker};
  }
  for (int server = 0; server < placement.shard_count() && !placement.is_collective; ++server) {
    members_.emplace_back().rank = {true, server};
  }
}

Hub::Member* Hub::find(const wire::Peer& peer) {
  const Rank rank{peer.is_server(), static_cast<int>(peer.index())};
  const auto member = std::ranges::find(members_, rank, &Member::rank);
  return member == members_.end() || peer.incarnation() == 0 ? nullptr : &*member;
}

bool Hub::seems_gone(const Member& member) const {
  return member.cut_off || member.silence.seconds() > kMissedBeats * node_.hold();
}

bool Hub::admit(Member& member, uint64_t incarnation) {
  if (member.incarnation == incarnation) return true;
  const std::string name = member.rank.name();
  if (retired_.contains(incarnation)) {
    fail<Error>("this process is a stale twin of {}, whose place {} has taken", name, member.host);
  }
  if (member.incarnation != 0 && !seems_gone(member)) {
    if (member.silence.seconds() > member.rivals[incarnation].seconds()) return false;
    member.rivals.erase(incarnation);
    fail<Error>("this process is a twin of {}, which is alive as {}", name, member.host);
  }
  if (member.incarnation != 0) {
    retired_.insert(member.incarnation);
    const bool rewinds =
        member.rank.is_server || member.rank.index == 0 || node_.spec.is_lockstep();
    log::warn("a new process is {}, in place of {}", name, member.host);
    if (rewinds) generation_ = 0;
  }
  member = {.rank = member.rank, .incarnation = incarnation, .host = "a new process"};
  changed_.notify_all();
  return true;
}

std::optional<wire::Reply> Hub::answer(const wire::Request& request,
                                       const IsCancelled& is_cancelled) {
  Lock lock(mutex_);
  if (request.has_beat() && request.beat().cluster() != node_.cluster_name()) {
    fail("this cluster is {}, and the process that calls belongs to {}", node_.cluster_name(),
         request.beat().cluster());
  }
  Member* member = find(request.from());
  if (member == nullptr) fail("the cluster has no such rank");
  // Only a heartbeat can claim a rank, and not a farewell, which may be an earlier job's.
  const bool can_claim = request.has_beat() && !request.beat().is_farewell();
  const uint64_t incarnation = request.from().incarnation();
  if (!can_claim && member->incarnation != incarnation && !retired_.contains(incarnation)) {
    return reply_of(wire::Reply::STALE);
  }
  if (!admit(*member, incarnation)) {
    wait_a_moment(lock);
    return wire::Reply();
  }
  switch (request.body_case()) {
    case wire::Request::kBeat:
      return beat(lock, *member, request, is_cancelled);
    case wire::Request::kBegin:
      return begin(lock);
    case wire::Request::kGiveUp:
      if (request.generation() == generation_) generation_ = 0;
      changed_.notify_all();
      return wire::Reply();
    case wire::Request::kLeave: {
      decide(request.leave());
      wire::Reply reply;
      tell_verdict(*member, reply);
      return reply;
    }
    default:
      return std::nullopt;
  }
}

wire::Reply Hub::beat(Lock& lock, Member& member, const wire::Request& request,
                      const IsCancelled& is_cancelled) {
  const wire::Beat& beat = request.beat();
  member.host = beat.host();
  member.silence.restart();
  member.cut_off.reset();
  member.is_told = member.is_told || beat.is_farewell();
  if (beat.asks_to_stop() && !std::exchange(must_stop_, true)) changed_.notify_all();
  if (must_stop_ && generation_ == 0) decide(verdict_of(kWorthRetrying, "stopped on request"));

  const auto is_sender = [&] { return member.incarnation == request.from().incarnation(); };
  const auto has_news = [&] {
    return verdict_ || beat.is_first() || must_stop_ != beat.knows_of_stop() || !is_sender() ||
           (request.generation() != 0 && request.generation() != generation_);
  };
  member.has_beat_waiting = true;
  for (const Stopwatch held; !has_news() && held.seconds() < node_.hold();) {
    wait_a_moment(lock);
    look_for_losses();
    if (!is_cancelled()) continue;
    // A later heartbeat may have come meanwhile.
    if (is_sender() && member.silence.seconds() >= held.seconds()) member.cut_off.emplace();
    return {};
  }
  if (is_sender()) member.has_beat_waiting = false;
  wire::Reply reply;
  reply.set_is_admitted(true);
  reply.set_must_stop(must_stop_);
  reply.set_generation(generation_);
  if (is_sender()) tell_verdict(member, reply);
  return reply;
}

void Hub::tell_verdict(Member& member, wire::Reply& reply) {
  if (!verdict_) return;
  *reply.mutable_verdict() = *verdict_;
  // The reply may be lost, and who misses a success would fail. So that takes a farewell.
  if (verdict_->status() != 0) member.is_told = true;
  changed_.notify_all();
}

wire::Reply Hub::begin(Lock& lock) {
  const Stopwatch held;
  // One that has died between two heartbeats does not seem gone yet, and its successor would void
  // the generation.
  const auto is_here = [&](const Member& member) {
    const bool is_alive = member.has_beat_waiting || member.silence.seconds() < held.seconds();
    return member.incarnation != 0 && is_alive && !seems_gone(member);
  };
  wire::Reply reply;
  for (; !std::ranges::all_of(members_, is_here); wait_a_moment(lock)) {
    if (verdict_ || held.seconds() >= node_.hold()) return reply;
  }
  reply.set_generation(generation_ = random_number());
  changed_.notify_all();
  return reply;
}

void Hub::look_for_losses() {
  // While this process stood still, it could hear no one.
  if (since_look_.seconds() > node_.timeout() / 2) {
    for (Member& member : members_) member.silence.restart();
  }
  since_look_.restart();
  for (const Member& member : members_) {
    const bool is_silent = member.silence.seconds() > node_.timeout();
    const bool is_cut_off = !node_.placement.can_rejoin() && member.cut_off &&
                            member.cut_off->seconds() > kReconnectSeconds;
    if (verdict_ || (!is_silent && !is_cut_off)) continue;
    const std::string message =
        member.incarnation == 0
            ? fmt::format("lost {}: it has not come within {} s", member.rank.name(),
                          node_.timeout())
            : fmt::format("lost {} ({}): {}", member.rank.name(), member.host,
                          member.cut_off
                              ? "its connection broke, and it has not come back"
                              : fmt::format("it has been silent for {} s", node_.timeout()));
    decide(verdict_of(kWorthRetrying, message));
  }
}

void Hub::decide(const wire::Verdict& verdict) {
  if (!verdict_) verdict_ = verdict;
  changed_.notify_all();
}

void Hub::wait_a_moment(Lock& lock) { changed_.wait_for(lock, std::chrono::milliseconds(25)); }

void Hub::await_farewells() {
  Lock lock(mutex_);
  // One that has not even started would take a job that had nothing to do for a lost one.
  const auto is_awaited = [&](const Member& member) {
    if (!verdict_ || member.is_told || member.rank == node_.placement.self) return false;
    const bool has_come = member.incarnation != 0;
    const bool has_succeeded = verdict_->status() == 0;
    // After a success, one whose connection broke gets the time to make another.
    if (has_come && !has_succeeded) return !seems_gone(member);
    return member.silence.seconds() <
           (has_succeeded && !has_come ? node_.timeout() : kMissedBeats * node_.hold());
  };
  while (std::ranges::any_of(members_, is_awaited)) wait_a_moment(lock);
  if (!verdict_ || verdict_->status() != 0) return;
  for (const Member& member : members_) {
    if (member.is_told || member.rank == node_.placement.self) continue;
    log::warn("the job has succeeded, but {} has not confirmed that", member.rank.name());
  }
}

}  // namespace scull::dist
