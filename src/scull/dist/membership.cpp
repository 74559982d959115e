#include "scull/dist/membership.h"

#include <unistd.h>

#include "scull/base/log.h"
#include "scull/base/stopwatch.h"
#include "scull/dist/address.h"

namespace scull::dist {
namespace {

/// How long a process whose job has failed may take to end.
constexpr std::chrono::seconds kGrace{2};

}  // namespace

Membership::Membership(Connections& connections, std::atomic<bool>& stop)
    : connections_(connections), stop_(stop), thread_([this] { keep_beating(); }) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_admitted_ || verdict_; });
  if (!is_admitted_ && verdict_) {
    lock.unlock();
    end_thread();
    throw_verdict(*verdict_);
  }
  adopt_interruption(interruption_);
}

Membership::~Membership() {
  adopt_interruption(nullptr);
  end_thread();
}

void Membership::end_thread() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Membership::check(uint64_t generation) {
  const std::scoped_lock lock(mutex_);
  if (verdict_) throw_verdict(*verdict_);
  if (generation != 0 && generation != generation_) throw Rewound();
}

Caller Membership::caller(Lane lane, uint64_t generation) {
  return {connections_, lane, generation, [this, generation] { check(generation); }};
}

void Membership::enter(uint64_t generation) {
  const std::scoped_lock lock(mutex_);
  generation_ = generation;
}

uint64_t Membership::begin() {
  wire::Request request;
  request.mutable_begin();
  uint64_t generation = 0;
  while (generation == 0) generation = caller(Lane::kMain).call_first(request).generation();
  enter(generation);
  return generation;
}

void Membership::give_up(uint64_t generation) {
  enter(0);
  wire::Request request;
  request.mutable_give_up();
  Caller to_hub = caller(Lane::kMain);
  to_hub.set_generation(generation);
  try {
    to_hub.call_first(request);
  } catch (const Rewound&) {  // The hub is new, and has yet to hear this process's heartbeat.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

wire::Verdict Membership::settle(const wire::Verdict& verdict) {
  const std::scoped_lock lock(mutex_);
  if (!verdict_) verdict_ = verdict;
  if (verdict_->status() != 0) interruption_->urgency = Interruption::Urgency::kAtOnce;
  changed_.notify_all();
  return *verdict_;
}

wire::Verdict Membership::leave(const wire::Verdict& proposal) {
  const Node& node = connections_.node();
  const Stopwatch trying;
  // A hub that is slow to take a failure is likely what has failed.
  Caller to_hub(connections_, Lane::kMain, 0, [&] {
    check(0);
    if (proposal.status() != 0 && trying.seconds() > 2 * node.hold()) throw Rewound();
  });
  wire::Request request;
  *request.mutable_leave() = proposal;
  try {
    return settle(to_hub.call_first(request).verdict());
  } catch (const std::exception&) {
    return settle(proposal);
  }
}

wire::Verdict Membership::await_verdict() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return verdict_.has_value(); });
  return verdict_.value_or(wire::Verdict());
}

wire::Request Membership::heartbeat() const {
  static const std::string kHost = fmt::format("process {} on {}", getpid(), own_host_name());
  wire::Request request;
  wire::Beat& beat = *request.mutable_beat();
  beat.set_cluster(connections_.node().cluster_name());
  beat.set_host(kHost);
  beat.set_asks_to_stop(stop_);
  return request;
}

void Membership::beat(Caller& caller) {
  wire::Request request = heartbeat();
  wire::Beat& beat = *request.mutable_beat();
  std::unique_lock lock(mutex_);
  beat.set_knows_of_stop(knows_of_stop_);
  beat.set_is_first(!is_admitted_);
  const uint64_t generation = generation_;
  lock.unlock();

  caller.set_generation(generation);
  const wire::Reply reply = caller.call_first(request);
  if (!reply.is_admitted()) return;
  lock.lock();
  is_admitted_ = true;
  knows_of_stop_ = reply.must_stop();
  if (knows_of_stop_) stop_ = true;
  if (generation_ == generation && reply.generation() != generation) generation_ = 0;
  changed_.notify_all();
  lock.unlock();
  if (reply.has_verdict()) settle(reply.verdict());
}

void Membership::say_farewell() {
  wire::Request request = heartbeat();
  request.mutable_beat()->set_is_farewell(true);
  const Stopwatch trying;
  Caller to_hub(connections_, Lane::kBeat, 0, [&] {
    if (trying.seconds() > 2 * connections_.node().hold()) throw Rewound();
  });
  try {
    to_hub.call_first(request);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the hub has ended already.
  }
}

void Membership::keep_beating() {
  Caller caller(connections_, Lane::kBeat, 0, [this] {
    check(0);
    const std::scoped_lock lock(mutex_);
    if (is_ending_ || (stop_ && !is_admitted_)) fail<TransientError>("stopped on request");
  });
  wire::Verdict verdict;
  try {
    while (true) beat(caller);
  } catch (const std::exception&) {
    verdict = settle(current_verdict());
  }
  if (verdict.status() == 0) return say_farewell();
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, kGrace, [&] { return is_ending_; })) return;
  log::write("ERROR", verdict.message());
  _exit(verdict.status());
}

}  // namespace scull::dist
