// The mode async: while one batch is computed, the next one's rows are on their way here and the
// last one's gradients on theirs to the servers. In half_async each of the three waits for the one
// before.

#include <array>

#include "scull/dist/courier.h"
#include "scull/dist/pulled_weights.h"
#include "scull/dist/sender.h"
#include "scull/dist/worker.h"
#include "scull/engine/crew.h"

namespace scull::dist {
namespace {

class AsyncWorker final : public Worker {
 public:
  explicit AsyncWorker(const Workplace& place)
      : Worker(place),
        flags_(place.node.flags),
        overlaps_(place.node.spec.mode == ClusterSpec::Mode::kAsync),
        weights_(place.layout),
        step_(place.context, place.model, weights_, largest_batch(place.job), place.job.seed),
        slots_{Slot{make_task(), Routes(place.layout), Routes(place.layout)},
               Slot{make_task(), Routes(place.layout), Routes(place.layout)}},
        sender_(caller(Lane::kSend), place.layout,
                flags_.sums_merged.value_or(place.job.optimizer.rule == Optimizer::Rule::kSgd),
                [this](wire::Reply& reply) { deliver(reply); }),
        fetcher_(caller(Lane::kFetch)) {}

 private:
  struct Slot {
    Task task;
    Routes routes;
    /// For dense weights that the ledger has found too old.
    Routes refresh;
    bool is_refreshed = false;
    std::future<void> arrival;
  };

  GradientStep& gradient_step() override { return step_; }
  void finish_pushes() override { sender_.flush(); }

  bool take_step() override {
    Slot& slot = slots_[current_];
    if (!slot.arrival.valid() && !begin_fetch(slot)) return false;
    await(slot.arrival);
    heed(slot.routes.pulled(0));
    current_ = 1 - current_;
    if (overlaps_) begin_fetch(slots_[current_]);

    weights_.take_dense(slot.is_refreshed ? slot.refresh : slot.routes);
    weights_.take_rows(flags_.is_fake ? nullptr : &slot.routes);
    sender_.add(gradient_of(slot));
    if (!overlaps_) sender_.flush();
    return true;
  }

  /// The pull may be held back for a gradient of this worker that will never arrive.
  void await(std::future<void>& arrival) {
    while (arrival.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready)
      sender_.check();
    arrival.get();
  }

  bool begin_fetch(Slot& slot) {
    if (!read(slot.task)) return false;
    wire::Pull pattern;
    pattern.set_step(order().steps() + 1);
    pattern.set_takes_ticket(true);
    const int64_t sent = sender_.sent();
    if (!overlaps_ || sent - sent_at_fetch_ >= flags_.sends_per_fetch) {
      pattern.set_wants_dense(true);
      sent_at_fetch_ = sent;
    }
    slot.arrival =
        fetcher_.send([this, &slot, pattern](Caller& caller) { fetch(caller, slot, pattern); });
    return true;
  }

  void fetch(Caller& caller, Slot& slot, wire::Pull pattern) {
    // A worker that pretends never has weights that are too old.
    pattern.set_version(flags_.is_fake ? INT64_MAX : version_.value_or(0));
    pattern.set_wants_dense(!flags_.is_fake && (pattern.wants_dense() || !version_));
    slot.routes.divide(flags_.is_fake ? std::span<const BatchIds>() : slot.task.indexed.ids);
    slot.routes.fetch(caller, pattern);
    const wire::Pulled& first = slot.routes.pulled(0);
    slot.is_refreshed =
        first.has_dense() && !pattern.wants_dense() && place().layout.shard_count() > 1;
    if (slot.is_refreshed) {
      wire::Pull dense;
      dense.set_wants_dense(true);
      slot.refresh.fetch(caller, dense);
    }
    if (!first.has_dense()) return;
    version_ = first.version();
    ++place().node.traffic.dense_fetches;
  }

  Sender::Gradient gradient_of(Slot& slot) {
    Task& task = slot.task;
    const Gradients& gradients = compute(task, own_step(task));
    Sender::Gradient gradient;
    if (!flags_.is_fake) gradient.updates = slot.routes.updates(gradients);
    gradient.push.set_squares(squared_norm(gradient.updates, task, own_step(task)));
    gradient.push.set_step(order().steps() + 1);
    gradient.push.set_rate_factor(rate_factor());
    *gradient.push.mutable_receipt() = task.receipt;
    *gradient.push.add_reports() = std::move(task.report);
    gradient.may_be_merged = task.receipt.batches() > repeats_until();
    return gradient;
  }

  const Communication& flags_;
  bool overlaps_;
  PulledWeights weights_;
  GradientStep step_;
  std::array<Slot, 2> slots_;
  int current_ = 0;
  int64_t sent_at_fetch_ = 0;
  std::optional<int64_t> version_;  // Of the newest dense weights; the fetcher's.
  // Last, so that their threads end first.
  Sender sender_;
  Courier fetcher_;
};

}  // namespace

std::unique_ptr<Worker> make_async_worker(const Workplace& place) {
  return std::make_unique<AsyncWorker>(place);
}

}  // namespace scull::dist
