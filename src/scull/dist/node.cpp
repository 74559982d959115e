#include "scull/dist/node.h"

#include <sys/resource.h>

#include <ctime>

#include "scull/base/error.h"

namespace scull::dist {

wire::Usage Traffic::usage() const {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  wire::Usage usage;
  usage.set_cpu_seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  usage.set_peak_memory_bytes(own.ru_maxrss * 1024);
  usage.set_bytes_sent(bytes_sent);
  usage.set_bytes_received(bytes_received);
  usage.set_retries(retries);
  usage.set_most_calls(most_calls);
  usage.set_pushes(pushes);
  usage.set_dense_fetches(dense_fetches);
  usage.set_most_queued(most_queued);
  return usage;
}

void raise_to(std::atomic<int64_t>& most, int64_t value) {
  for (int64_t seen = most; seen < value && !most.compare_exchange_weak(seen, value);) {
  }
}

void add_usage(const wire::Usage& before, const wire::Usage& after, wire::Usage& total) {
  total.set_cpu_seconds(total.cpu_seconds() + after.cpu_seconds() - before.cpu_seconds());
  total.set_bytes_sent(total.bytes_sent() + after.bytes_sent() - before.bytes_sent());
  total.set_bytes_received(total.bytes_received() + after.bytes_received() -
                           before.bytes_received());
  total.set_retries(total.retries() + after.retries() - before.retries());
  total.set_pushes(total.pushes() + after.pushes() - before.pushes());
  total.set_dense_fetches(total.dense_fetches() + after.dense_fetches() - before.dense_fetches());
  total.set_peak_memory_bytes(std::max(total.peak_memory_bytes(), after.peak_memory_bytes()));
  total.set_most_calls(std::max(total.most_calls(), after.most_calls()));
  total.set_most_queued(std::max(total.most_queued(), after.most_queued()));
}

int Node::stall_milliseconds() const {
  // Where a broken connection ends the job, it must not come before the timeout.
  return static_cast<int>(std::min(timeout(), 1e6) * (placement.can_rejoin() ? 500 : 1000));
}

std::string Node::shard_name(int shard) const {
  return fmt::format("{} ({})", placement.holder_of(shard).name(), placement.shards[shard]);
}

std::string Node::cluster_name() const {
  return fmt::format("Scull {}, {}, {} workers and {} shards", SCULL_VERSION, to_string(spec.mode),
                     placement.workers, placement.shard_count());
}

wire::Verdict verdict_of(int status, const std::string& message) {
  wire::Verdict verdict;
  verdict.set_status(status);
  verdict.set_message(message);
  return verdict;
}

wire::Verdict current_verdict() {
  try {
    throw;
  } catch (const InputError& error) {
    return verdict_of(kWrongInput, error.what());
  } catch (const TransientError& error) {
    return verdict_of(kWorthRetrying, error.what());
  } catch (const Rewound& error) {
    return verdict_of(kWorthRetrying, error.what());
  } catch (const std::bad_alloc&) {
    return verdict_of(kFailed, "out of memory. Try a smaller batch, or more servers");
  } catch (const std::exception& error) {
    return verdict_of(kFailed, error.what());
  }
}

void throw_verdict(const wire::Verdict& verdict) {
  if (verdict.status() == 0) throw Dismissed();
  if (verdict.status() == kWrongInput) throw InputError(verdict.message());
  if (verdict.status() == kWorthRetrying) throw TransientError(verdict.message());
  throw Error(verdict.message());
}

wire::Reply reply_of(wire::Reply::Outcome outcome) {
  wire::Reply reply;
  reply.set_outcome(outcome);
  return reply;
}

wire::Reply failure_of(const wire::Verdict& verdict) {
  wire::Reply reply = reply_of(wire::Reply::FAILED);
  *reply.mutable_verdict() = verdict;
  return reply;
}

}  // namespace scull::dist
