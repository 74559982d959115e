#include "scull/dist/member.h"

#include <unistd.h>

#include "scull/base/log.h"
#include "scull/dist/address.h"
#include "scull/dist/cluster_crew.h"
#include "scull/dist/follower.h"
#include "scull/dist/grpc_start.h"
#include "scull/dist/listener.h"
#include "scull/dist/mpi_rounds.h"
#include "scull/dist/rendezvous.h"

namespace scull::dist {
namespace {

class Member final : public Chief {
 public:
  Member(Node& node, std::atomic<bool>& stop) : node_(node), stop_(stop) {
    Placement& placement = node.placement;
    // In the mode collective, the worker's threads wait while the shard's work.
    if (placement.holds_shard()) server_.emplace(node, placement.threads);
    const auto listen = [&](const std::string& address) {
      return server_ ? listener_.emplace(node, *server_, address).port() : 0;
    };
    if (placement.is_under_mpi) {
      mpi_ = &start_mpi();
      meet_by_mpi(*mpi_, node, listen);
      if (!placement.is_collective) std::exchange(mpi_, nullptr)->finish();
      if (mpi_ != nullptr && server_) rounds_.emplace(*mpi_, *server_);
    } else if (placement.holds_shard()) {
      const std::string& address = placement.shards[placement.self.index];
      const std::string& host = placement.listen_host;
      listen(host.empty() ? address : address_of(host, port_of(address)));
    }
    log::info(
        "process {} is {} of {}", getpid(),
        placement.holds_shard() ? node.shard_name(placement.self.index) : placement.self.name(),
        node.cluster_name());
    connections_ = std::make_unique<Connections>(node);
    membership_ = std::make_unique<Membership>(*connections_, stop);
  }

  void run(const Duties& duties) {
    try {
      if (node_.placement.self.is_server) throw_verdict(membership_->await_verdict());
      std::vector<Job> jobs = duties.load_jobs();
      if (!node_.placement.is_chief()) {
        follow(node_, *membership_, rounds(), duties.file_system, jobs);
      }
      duties.lead(jobs, *this);
      dismiss();
    } catch (const Dismissed&) {
      end(verdict_of(0, ""));
    } catch (const std::exception&) {
      if (!membership_) throw;
      wire::Verdict verdict = current_verdict();
      if (!node_.placement.is_chief() && !verdict.message().starts_with("lost ")) {
        verdict.set_message(fmt::format("{}: {}", node_.placement.self.name(), verdict.message()));
      }
      end(verdict);
    }
  }

  TrainReport train(Context& context, int job, const TrainJob& training, TrainOptions options,
                    nlohmann::ordered_json& summary) override {
    if (node_.spec.mode == ClusterSpec::Mode::kGeo && !training.optimizer.accessors.empty()) {
      fail(
          "table_parameters are rules for servers, and in the mode geo the workers train. Use "
          "async");
    }
    Tally tally(node_, job);
    const Command command{node_, *membership_, rounds(), tally, job};
    options.make_crew = [&](Context& in, const TrainJob& bound, const Manifest& state) {
      return make_cluster_crew(command, in, bound, state);
    };
    while (true) {
      options.fresh = options.fresh && !tally.has_begun();
      try {
        TrainReport report = scull::train(context, training, options);
        report.rows = tally.rows();
        report.rows_rejected = tally.rows_rejected();
        report.seconds = tally.seconds();
        summary = tally.to_json();
        return report;
      } catch (const Rewound&) {
        if (!node_.placement.can_rejoin()) throw;
        log::warn("the cluster has lost a process, and goes back to its last checkpoint");
      }
    }
  }

  void dismiss() override {
    if (membership_) end(verdict_of(0, ""));
  }

 private:
  MpiRounds* rounds() { return rounds_ ? &*rounds_ : nullptr; }

  void end(const wire::Verdict& proposal) {
    if (const std::string& folder = node_.placement.launch_folder; stop_ && !folder.empty()) {
      local_file_system().write_all(join_path(folder, kStopMark), "");
    }
    const wire::Verdict verdict = membership_->leave(proposal);
    if (server_ && server_->hub() != nullptr) server_->hub()->await_farewells();
    // A cut link can hold the listener up, and the membership then ends the process.
    if (verdict.status() != 0) listener_.reset();
    membership_.reset();
    if (verdict.status() != 0) throw_verdict(verdict);
    if (mpi_ != nullptr) mpi_->finish();
    listener_.reset();
    rounds_.reset();
    server_.reset();
  }

  Node& node_;
  const std::atomic<bool>& stop_;
  Communicator* mpi_ = nullptr;
  std::optional<Server> server_;
  std::optional<Listener> listener_;
  std::optional<MpiRounds> rounds_;
  std::unique_ptr<Connections> connections_;
  std::unique_ptr<Membership> membership_;
};

}  // namespace

void take_part(Placement placement, const ClusterSpec& spec, const Communication& flags,
               const Duties& duties) {
  start_grpc();
  Node node{std::move(placement), spec, flags};
  Member(node, duties.stop).run(duties);
}

}  // namespace scull::dist
