#include "scull/dist/cluster_crew.h"

#include <numeric>

#include "scull/base/log.h"
#include "scull/base/stopwatch.h"
#include "scull/dist/sharded_store.h"
#include "scull/engine/training_rows.h"

namespace scull::dist {
namespace {

/// Twice what the workers have under way when none is slow.
int64_t staleness_bound(const Node& node) {
  const Communication& flags = node.flags;
  const int64_t under_way = node.spec.mode == ClusterSpec::Mode::kAsync
                                ? 1 + flags.queue_size + flags.most_merged + flags.sends_per_fetch
                                : 2;
  return node.spec.max_staleness.value_or(2 * node.placement.workers * under_way);
}

/// The chief gives orders, takes part in them as a worker, and tells its trainer of everyone's
/// steps.
class ClusterCrew final : public Crew {
 public:
  ClusterCrew(const Command& command, Context& context, const TrainJob& job, const Model& model)
      : command_(command),
        node_(command.node),
        context_(context),
        job_(job),
        layout_(model, job.optimizer, node_.placement.shard_count()),
        generation_(command.membership.begin()),
        caller_(command.membership.caller(Lane::kMain, generation_)),
        store_(layout_, job.optimizer, caller_),
        sample_(model.schema) {
    make_own_worker(model);
    wire::Request request;
    *request.mutable_setup() = setup_of(model, job.optimizer, job.seed);
    request.mutable_setup()->set_max_staleness(staleness_bound(node_));
    caller_.call_all(request);
    command.tally.count_generation();
  }

  ~ClusterCrew() override {
    worker_.reset();
    command_.tally.add_staleness(inbox_.totals(), staleness_bound(node_));
  }
  ClusterCrew(const ClusterCrew&) = delete;
  ClusterCrew& operator=(const ClusterCrew&) = delete;

  Store& store() override { return store_; }

  void begin_pass(Manifest& state) override {
    state_ = &state;
    TrainingProgress& at = state.progress;
    const int workers = node_.placement.workers;
    if (list_widths(state.model.schema) != widths_) make_own_worker(state.model);
    if (at.epoch_steps == at.steps_before_phase) {
      at.shares.assign(workers > 1 ? workers : 0, {});
    } else if (std::ssize(at.positions()) < workers) {
      log::warn("this pass was begun by {} workers, so only as many finish it",
                at.positions().size());
    }
    const LoaderOptions rows =
        training_rows(context_.file_system, job_, state.model, at.epochs_done, at.phase);
    if (state.probe.rows == 0) read_sample(rows);
    pass_.Clear();
    pass_.set_job(command_.job);
    pass_.set_epoch(at.epochs_done);
    pass_.set_phase(at.phase);
    pass_.mutable_list_widths()->Add(widths_.begin(), widths_.end());
    describe_pass(rows, pass_);
    fractions_.assign(at.positions().size(), 0);
    is_exhausted_ = false;
    command_.tally.begin_pass(pass_name(), at.rows, at.rows_rejected());
    servers_before_ = measure_servers();
    timing_.restart();
  }

  bool await_step(double rate_factor) override {
    worker_->set_rate_factor(rate_factor_ = rate_factor);
    while (inbox_.is_empty()) {
      if (!is_order_open_ && !error_.empty()) throw InputError(error_);
      if (!is_order_open_ && is_exhausted_) return false;
      if (!is_order_open_) post_order();
      advance();
    }
    seconds_reading_ = worker_->take_seconds_reading();
    return true;
  }

  std::optional<double> seconds_reading() const override { return seconds_reading_; }

  TakenStep take_step() override {
    step_.Clear();
    for (const wire::StepReport& report : inbox_.take(node_.spec.is_lockstep())) {
      state_->progress.position_of(report.share()) = from_wire(report.position());
      fractions_.at(report.share()) = report.fraction_done();
      command_.tally.add_batch(report);
      add_rows(report, step_);
    }
    return {
        rows_of(step_, state_->model), sample_,
        std::reduce(fractions_.begin(), fractions_.end()) / static_cast<double>(fractions_.size())};
  }

  int64_t end_pass() override {
    close_order();
    const double seconds = timing_.seconds();
    const std::vector<wire::Reply> servers = measure_servers();
    for (int server = 0; server < std::ssize(servers); ++server) {
      command_.tally.add_usage({true, server}, servers_before_[server].usage(),
                               servers[server].usage());
    }
    const TrainingProgress& at = state_->progress;
    const int64_t rejected = is_exhausted_ ? rows_rejected_ : at.rows_rejected();
    command_.tally.end_pass(pass_name(), at.rows, rejected, seconds);
    return rejected;
  }

  // In lockstep the others wait for the chief's next pull.
  bool is_at_rest() const override {
    return inbox_.is_empty() && (node_.spec.is_lockstep() ? !is_within_step_ : !is_order_open_);
  }

  bool come_to_rest() override {
    if (!node_.spec.is_lockstep()) close_order();
    return is_at_rest();
  }

  std::vector<OperatorTime> profile() override { return worker_->profile(); }

 private:
  void make_own_worker(const Model& model) {
    worker_.reset();
    worker_ = make_worker({node_, command_.membership, generation_, context_, job_, model, layout_,
                           &inbox_, command_.rounds});
    widths_ = list_widths(model.schema);
  }

  std::string pass_name() const { return fmt::format("{} {}", pass_.epoch(), pass_.phase()); }

  /// The chief's own share may be empty.
  void read_sample(LoaderOptions rows) {
    rows.batch_size = std::min<int64_t>(rows.batch_size, 4);
    rows.sampling = {};
    rows.cache = {};
    Loader(context_.file_system, context_.team, std::move(rows)).next(sample_);
  }

  std::vector<wire::Reply> measure_servers() {
    if (node_.placement.is_collective) return {};
    wire::Request request;
    request.mutable_measure();
    return caller_.call_all(request);
  }

  /// Without the probe, which may have no scores yet.
  std::string manifest_for_workers() const {
    Manifest manifest = *state_;
    manifest.probe.rows = 0;
    manifest.probe_scores.clear();
    return serialize(manifest);
  }

  void post_order() {
    wire::Request request;
    wire::Order& order = *request.mutable_post_order() = pass_;
    order.set_number(++orders_);
    order.set_steps(state_->progress.steps);
    order.set_rate_factor(rate_factor_);
    order.set_plateau_scale(state_->history.standing.plateau_scale);
    order.set_rate_scale(state_->history.guidance.rate_scale);
    *order.mutable_positions() = to_wire(state_->progress.positions());
    if (orders_ == 1) order.set_manifest(manifest_for_workers());
    is_order_open_ = true;
    caller_.call_first(request);
    is_working_ = worker_->start(order);
  }

  /// Takes a step of its own, or else waits for the others'.
  void advance() {
    store_.forget();
    is_within_step_ = true;
    if (is_working_) {
      is_working_ = worker_->work();
    } else {
      collect();
    }
    is_within_step_ = false;
  }

  void collect() {
    wire::Request request;
    request.set_collect(rate_factor_);
    wire::Reply reply = caller_.call_first(request);
    wire::News& news = *reply.mutable_news();
    inbox_.add(news);
    if (news.rests().empty()) return;
    is_order_open_ = false;
    is_exhausted_ = std::ranges::all_of(news.rests(), &wire::Rest::is_exhausted);
    rows_rejected_ = 0;
    for (int worker = 0; worker < news.rests_size(); ++worker) {
      rows_rejected_ += news.rests(worker).rows_rejected();
      if (const std::string& error = news.rests(worker).error(); error_.empty() && !error.empty()) {
        error_ = fmt::format("worker {}: {}", worker, error);
      }
      command_.tally.add_usage({false, worker}, {}, news.rests(worker).usage());
    }
  }

  void close_order() {
    if (!is_order_open_) return;
    wire::Request request;
    request.mutable_stop();
    caller_.call_first(request);
    worker_->stop();
    while (is_order_open_) advance();
  }

  Command command_;
  Node& node_;
  Context& context_;
  const TrainJob& job_;
  Layout layout_;
  uint64_t generation_;
  Caller caller_;
  ShardedStore store_;
  Inbox inbox_;
  std::unique_ptr<Worker> worker_;
  std::vector<int64_t> widths_;  // Of the lists that it is for.
  Batch sample_;
  uint64_t orders_ = 0;
  double rate_factor_ = 1;
  bool is_order_open_ = false;
  bool is_working_ = false;
  bool is_within_step_ = false;  // It stays so if the step fails.
  wire::StepReport step_;
  double seconds_reading_ = 0;

  // Of the pass.
  Manifest* state_ = nullptr;
  wire::Order pass_;
  std::vector<double> fractions_;
  bool is_exhausted_ = false;
  // A worker's, in reading. It is thrown once all are at rest and can be saved.
  std::string error_;
  int64_t rows_rejected_ = 0;
  std::vector<wire::Reply> servers_before_;
  Stopwatch timing_;
};

}  // namespace

std::unique_ptr<Crew> make_cluster_crew(const Command& command, Context& context,
                                        const TrainJob& job, const Manifest& state) {
  return std::make_unique<ClusterCrew>(command, context, job, state.model);
}

}  // namespace scull::dist
