// The mode geo: the worker trains a copy of its own, and every so many steps sends its share of
// what has changed. A row is fetched when it is first needed after an exchange. All calls go out in
// order on one thread, while a batch is computed.

#include <array>

#include "scull/dist/courier.h"
#include "scull/dist/geo_copy.h"
#include "scull/dist/worker.h"
#include "scull/engine/crew.h"
#include "scull/engine/steering.h"

namespace scull::dist {
namespace {

class GeoWorker final : public Worker {
 public:
  explicit GeoWorker(const Workplace& place)
      : Worker(place),
        is_fake_(place.node.flags.is_fake),
        copy_(place.layout, place.job.optimizer, place.context.team),
        step_(place.context, place.model, copy_, largest_batch(place.job), place.job.seed),
        tasks_{make_task(), make_task()},
        stale_ids_(place.layout.groups.size()),
        stale_occurrences_(place.layout.groups.size()),
        rows_(place.layout),
        dense_(place.layout),
        courier_(caller(Lane::kFetch)) {}

 private:
  GradientStep& gradient_step() override { return step_; }

  bool take_step() override {
    if (!has_task_) {
      if (!begin_next()) return false;
      dense_arrival_ = courier_.send([this](Caller& caller) { fetch_dense(caller); });
      take_arrivals();
    }
    Task& task = tasks_[current_];
    current_ = 1 - current_;
    has_task_ = begin_next();
    const Gradients& gradients = compute(task, own_step(task));
    if (!copy_.learn(gradients, rate_at(own_step(task))))
      fail_for_step_not_finite(own_step(task), task.place);
    *push_.add_reports() = std::move(task.report);
    // Before the exchange, since what has come was read before it.
    take_arrivals();
    const int64_t batches = task.receipt.batches();
    if (!has_task_ || push_.reports_size() >= place().node.spec.geo_step ||
        batches == repeats_until()) {
      exchange(task.receipt);
    }
    return true;
  }

  /// The chief hears of steps only at an exchange, too late to follow a schedule.
  double rate_at(int64_t step) const {
    const TrainJob& job = place().job;
    return order().rate_scale() * scull::rate_factor(job.supervision.schedule,
                                                     job.optimizer.learning_rate, step,
                                                     order().plateau_scale());
  }

  void finish_pushes() override {
    if (last_push_.valid()) last_push_.get();
  }

  /// Reads a batch, and sends for its rows.
  bool begin_next() {
    Task& task = tasks_[current_];
    if (!read(task)) return false;
    stale_.clear();
    size_t count = 0;
    for (size_t group = 0; group < stale_ids_.size() && !is_fake_; ++group) {
      copy_.find_stale(group, task.indexed.ids[group], stale_ids_[group],
                       stale_occurrences_[group]);
      stale_.push_back({stale_ids_[group], stale_occurrences_[group]});
      count += stale_ids_[group].size();
    }
    if (count == 0) return true;
    rows_arrival_ = courier_.send([this, pattern = pull_pattern()](Caller& caller) {
      rows_.divide(stale_);
      rows_.fetch(caller, pattern);
    });
    return true;
  }

  wire::Pull pull_pattern() const {
    wire::Pull pattern;
    pattern.set_step(order().steps() + 1);
    return pattern;
  }

  void fetch_dense(Caller& caller) {
    wire::Pull pattern = pull_pattern();
    pattern.set_takes_ticket(true);
    pattern.set_wants_dense(!is_fake_);
    pattern.set_version(INT64_MAX);
    dense_.fetch(caller, pattern);
    if (!is_fake_) ++place().node.traffic.dense_fetches;
  }

  void take_arrivals() {
    if (dense_arrival_.valid()) {
      dense_arrival_.get();
      copy_.refresh(dense_, {});
      heed(dense_.pulled(0));
    }
    if (rows_arrival_.valid()) {
      rows_arrival_.get();
      copy_.refresh(rows_, stale_);
      heed(rows_.pulled(0));
    }
  }

  std::vector<wire::Update> changes() {
    const GeoCopy::Changes& changed = copy_.take_changes(1.0 / place().node.placement.workers);
    Routes routes(place().layout);
    routes.divide(changed.ids);
    for (size_t group = 0; group < changed.ids.size(); ++group) {
      if (place().layout.groups[group].is_hashed) routes.mark_unseen(group, 0);
    }
    return routes.updates(changed.gradients);
  }

  void exchange(const wire::Receipt& receipt) {
    std::vector<wire::Update> updates = is_fake_ ? std::vector<wire::Update>() : changes();
    auto requests = std::make_shared<std::vector<wire::Request>>(place().layout.shard_count());
    *(*requests)[0].mutable_push() = std::exchange(push_, {});
    for (size_t shard = 0; shard < requests->size(); ++shard) {
      wire::Push& push = *(*requests)[shard].mutable_push();
      push.set_step(order().steps() + 1);
      push.set_rate_factor(rate_factor());
      push.set_tickets(1);
      *push.mutable_receipt() = receipt;
      if (!is_fake_) *push.mutable_update() = std::move(updates[shard]);
    }
    (has_task_ ? dense_arrival_ : last_push_) =
        courier_.send([this, requests, goes_on = has_task_](Caller& caller) {
          deliver(caller.call_each(*requests)[0]);
          if (!is_fake_) ++place().node.traffic.pushes;
          if (goes_on) fetch_dense(caller);
        });
  }

  bool is_fake_;
  GeoCopy copy_;
  GradientStep step_;
  std::array<Task, 2> tasks_;
  int current_ = 0;
  bool has_task_ = false;  // Whether the current one is read, and its rows are here.
  wire::Push push_;        // The reports since the last exchange.
  // Of the next batch, by group.
  std::vector<std::vector<uint64_t>> stale_ids_;
  std::vector<std::vector<int32_t>> stale_occurrences_;
  std::vector<BatchIds> stale_;
  Routes rows_;
  Routes dense_;
  std::future<void> rows_arrival_;
  std::future<void> dense_arrival_;
  std::future<void> last_push_;
  Courier courier_;  // Last, so that its thread ends first.
};

}  // namespace

std::unique_ptr<Worker> make_geo_worker(const Workplace& place) {
  return std::make_unique<GeoWorker>(place);
}

}  // namespace scull::dist
