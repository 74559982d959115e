#include "scull/dist/worker.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/stopwatch.h"
#include "scull/checkpoint/features_json.h"
#include "scull/data/matching.h"
#include "scull/engine/crew.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/training_rows.h"

namespace scull::dist {
namespace {

std::string checksum_of(const std::vector<DataFile>& files) {
  Checksum checksum;
  for (const DataFile& file : files) {
    checksum.add(fmt::format("{} {}\n", base_name(file.path), file.info.size));
  }
  return checksum.hex();
}

}  // namespace

void describe_pass(const LoaderOptions& rows, wire::Order& order) {
  nlohmann::json::to_cbor(nlohmann::json(rows.reader), *order.mutable_reader());
  order.set_files_checksum(checksum_of(rows.files));
}

std::unique_ptr<Worker> make_worker(const Workplace& place) {
  if (place.node.spec.is_lockstep()) return make_lockstep_worker(place);
  if (place.node.spec.mode == ClusterSpec::Mode::kGeo) return make_geo_worker(place);
  return make_async_worker(place);
}

Worker::Worker(const Workplace& place) : place_(place) {}

std::optional<wire::Receipt> Worker::rejoin() {
  wire::Receipt start;
  *start.mutable_positions() = order_.positions();
  wire::Request request;
  request.set_rejoin(order_.number());
  std::optional<wire::Receipt> least;
  for (const wire::Reply& reply : caller(Lane::kMain).call_all(request)) {
    if (reply.receipt().has_rested()) return std::nullopt;
    const wire::Receipt& known =
        reply.receipt().order() == order_.number() ? reply.receipt() : start;
    repeats_until_ = std::max(repeats_until_, known.batches());
    if (!least || known.batches() < least->batches()) least = known;
  }
  if (least && least->batches() > 0) log::info("rejoining, after {} batches", least->batches());
  return least;
}

void Worker::open_feed(const std::vector<DataPosition>& positions) {
  feed_.reset();
  Context& context = place_.context;
  const DataPass& data = place_.job.phase(order_.phase());
  LoaderOptions rows =
      training_rows(context.file_system, place_.job, place_.model, order_.epoch(), order_.phase());
  if (checksum_of(rows.files) != order_.files_checksum()) {
    fail("{} has other files here than on worker 0. Every worker must see all of the data",
         data.path);
  }
  rows.reader.slots = nlohmann::json::from_cbor(order_.reader()).get<ReaderSpec>().slots;
  if (std::exchange(counted_phase_, order_.phase()) != order_.phase()) {
    gradient_step().set_item_counts(count_items(context, place_.job, place_.model, order_.phase()));
  }
  gradient_step().set_gradient_factor(data.gradient_factor);
  const Placement& placement = place_.node.placement;
  gradient_step().set_worker(placement.self.index);
  feed_ = std::make_unique<ShareFeed>(context, std::move(rows), place_.layout.table_groups,
                                      positions, Share{placement.self.index, placement.workers});
  is_exhausted_ = false;
}

bool Worker::start(const wire::Order& order) {
  const bool is_same_pass =
      feed_ && order.epoch() == order_.epoch() && order.phase() == order_.phase();
  const bool is_first = order_.number() == 0;
  order_ = order;
  order_.clear_manifest();
  usage_at_start_ = place_.node.traffic.usage();
  rate_factor_ = order.rate_factor();
  must_rest_ = false;
  batches_ = repeats_until_ = 0;
  std::vector<DataPosition> positions = from_wire(order.positions());
  if (is_first && !place_.node.spec.is_lockstep()) {
    const std::optional<wire::Receipt> receipt = rejoin();
    if (!receipt) return false;
    batches_ = receipt->batches();
    positions = from_wire(receipt->positions());
  }
  const Placement& placement = place_.node.placement;
  bool goes_on = is_same_pass;
  for (size_t share = placement.self.index; goes_on && share < positions.size();
       share += placement.workers) {
    goes_on = positions[share] == feed_->positions()[share];
  }
  if (!goes_on) open_feed(positions);
  return true;
}

bool Worker::work() {
  last_report_.reset();
  if (take_step()) return true;
  finish_pushes();
  wire::Request request;
  wire::Rest& rest = *request.mutable_rest();
  rest.set_order(order_.number());
  rest.set_is_exhausted(is_exhausted_);
  rest.set_error(error_);
  rest.set_rows_rejected(feed_->rows_rejected());
  add_usage(usage_at_start_, place_.node.traffic.usage(), *rest.mutable_usage());
  caller(Lane::kMain).call_first(request);
  return false;
}

bool Worker::read(Task& task) {
  if (is_exhausted_ || !error_.empty() || (must_rest_ && batches_ >= repeats_until_)) return false;
  const Stopwatch reading;
  try {
    is_exhausted_ = !feed_->next(task.indexed);
  } catch (const InputError& error) {
    error_ = error.what();
    must_rest_ = true;
    return false;
  }
  seconds_reading_ += reading.seconds();
  if (is_exhausted_) return false;
  ++batches_;
  check_negatives(place_.model.schema, task.indexed.batch, feed_->path(),
                  order_.steps() == 0 && batches_ == 1);
  task.place = feed_->place();
  task.report.Clear();
  task.report.set_worker(place_.node.placement.self.index);
  task.report.set_share(feed_->share());
  task.report.set_fraction_done(task.indexed.fraction_done.value_or(0));
  *task.report.mutable_position() = to_wire(task.indexed.position);
  task.receipt.set_order(order_.number());
  task.receipt.set_batches(batches_);
  *task.receipt.mutable_positions() = to_wire(feed_->positions());
  task.ids_with_draws = gradient_step().ids_with_draws(task.indexed, own_step(task));
  for (size_t group = 0; group < task.ids_with_draws.size(); ++group) {
    task.indexed.ids[group].ids = task.ids_with_draws[group];
  }
  return true;
}

const Gradients& Worker::compute(Task& task, int64_t step, int64_t first_row) {
  const BatchResult result = gradient_step().compute(task.indexed, step, first_row);
  if (!result.is_finite()) fail_for_step_not_finite(step, task.place);
  put_rows(scored_rows(place_.model.schema, task.indexed.batch, result), task.report);
  if (place_.inbox == nullptr) last_report_ = task.report;
  return gradient_step().gradients();
}

double Worker::squared_norm(const std::vector<wire::Update>& updates, const Task& task,
                            int64_t step) const {
  double total = 0;
  for (int shard = 0; shard < std::ssize(updates); ++shard) {
    total += place_.layout.squared_norm(updates[shard], shard);
  }
  if (!std::isfinite(total)) fail_for_step_not_finite(step, task.place);
  return total;
}

int64_t Worker::own_step(const Task& task) const {
  const Placement& placement = place_.node.placement;
  return order_.steps() + (task.receipt.batches() - 1) * placement.workers + placement.self.index +
         1;
}

void Worker::heed(const wire::Pulled& pulled) {
  if (place_.inbox == nullptr) rate_factor_ = pulled.rate_factor();
  if (pulled.must_rest()) must_rest_ = true;
}

void Worker::deliver(wire::Reply& from_ledger) const {
  if (place_.inbox != nullptr) place_.inbox->add(*from_ledger.mutable_news());
}

}  // namespace scull::dist
