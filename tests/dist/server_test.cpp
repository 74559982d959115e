#include "scull/dist/server.h"

#include <gtest/gtest.h>

#include "scull/base/random.h"
#include "scull/dist/routes.h"
#include "scull/job/load.h"
#include "support/memory_file_system.h"

namespace scull::dist {
namespace {

/// The second of two servers, so that no hub stands before it.
class OneServer : public testing::Test {
 protected:
  OneServer() {
    test::MemoryFileSystem files;
    files.put("data", "click:1 1:1\n");
    files.put("config.yaml", R"(model: deepfm
runner: {train_data_dir: data, fleet_mode: pslib}
hyper_parameters: {sparse_feature_dim: 2, fc_sizes: [4], optimizer: {class: SGD, learning_rate: 1}}
)");
    job = load_job(files, {"config.yaml"}).train.value_or(TrainJob());
    node.placement = {.self = {true, 1}, .workers = 2, .shards = {"", ""}};
    layout = std::make_unique<Layout>(job.model, job.optimizer, 2);
    server = std::make_unique<Server>(node, 1);
    wire::Request request;
    *request.mutable_setup() = setup_of(job.model, job.optimizer, 1);
    EXPECT_EQ(ask(request, 0).outcome(), wire::Reply::DONE);
  }

  wire::Request signed_by(int worker, wire::Request request, uint64_t incarnation = 7) {
    request.mutable_from()->set_index(worker);
    request.mutable_from()->set_incarnation(incarnation + 100 * worker);
    request.set_generation(1);
    request.set_call(++calls);
    return request;
  }

  wire::Reply send(const wire::Request& request) const {
    while (true) {
      wire::Reply reply = *server->answer(request, nullptr);
      if (reply.outcome() != wire::Reply::WORKING) return reply;
    }
  }

  wire::Reply ask(const wire::Request& request, int worker = 1, uint64_t incarnation = 7) {
    return send(signed_by(worker, request, incarnation));
  }

  /// With a gradient of 1 for each dense weight.
  wire::Request push_of(int64_t batch) const {
    wire::Request request;
    wire::Push& push = *request.mutable_push();
    push.set_step(1);
    push.set_rate_factor(1);
    push.mutable_receipt()->set_order(1);
    push.mutable_receipt()->set_batches(batch);
    push.mutable_update()->mutable_dense()->Resize(static_cast<int>(layout->dense[1].updated), 1);
    for (size_t group = 0; group < layout->groups.size(); ++group)
      push.mutable_update()->add_groups();
    return request;
  }

  float first_weight() {
    wire::Request request;
    request.mutable_pull()->set_wants_dense(true);
    return ask(request, 0).pulled().dense(0);
  }

  TrainJob job;
  Node node;
  std::unique_ptr<Layout> layout;
  std::unique_ptr<Server> server;
  uint64_t calls = 0;
};

TEST_F(OneServer, AppliesARepeatedPushOnce) {
  const wire::Request first = signed_by(1, push_of(1));
  send(first);
  EXPECT_EQ(send(first).outcome(), wire::Reply::DONE);
  EXPECT_EQ(first_weight(), -1);
  ask(push_of(2));
  EXPECT_EQ(send(first).outcome(), wire::Reply::STALE);
  EXPECT_EQ(first_weight(), -2);
}

TEST_F(OneServer, FencesAWorkerOffOnceItsSuccessorHasRejoined) {
  ask(push_of(1));
  EXPECT_EQ(ask(push_of(2), 1, 8).outcome(), wire::Reply::STALE);
  wire::Request rejoin;
  rejoin.set_rejoin(1);
  EXPECT_EQ(ask(rejoin, 1, 8).receipt().batches(), 1);
  EXPECT_EQ(ask(push_of(2)).outcome(), wire::Reply::STALE);
  ask(push_of(1), 1, 8);
  EXPECT_EQ(first_weight(), -1);
  ask(push_of(2), 1, 8);
  EXPECT_EQ(first_weight(), -2);
}

TEST_F(OneServer, SurvivesDamagedRequests) {
  const std::vector<uint64_t> ids{1, 2, 3, 4, 5, 6, 7, 8};
  const std::vector<int32_t> occurrences(ids.size(), 1);
  Routes routes(*layout);
  routes.divide(std::vector<BatchIds>(layout->groups.size(), {ids, occurrences}));
  wire::Pull pattern;
  pattern.set_step(1);
  std::vector<wire::Request> seeds{routes.pulls(pattern)[1], push_of(1), {}, {}, {}};
  wire::Update::Group& rows = *seeds[1].mutable_push()->mutable_update()->mutable_groups(0);
  *rows.mutable_ids() = seeds[0].pull().groups(0).ids();
  rows.mutable_values()->Resize(static_cast<int>(rows.ids_size() * layout->groups[0].width), 1);
  seeds[2].mutable_read()->set_name("ids.vectors");
  seeds[2].mutable_read()->set_end(1);
  *seeds[3].mutable_write() = seeds[2].read();
  seeds[3].mutable_write()->set_values(std::string(8, '\0'));
  *seeds[4].mutable_set_keys()->mutable_keys() = rows.ids();
  seeds[4].mutable_set_keys()->set_is_last(true);
  for (const wire::Request& seed : seeds) ASSERT_EQ(ask(seed, 0).outcome(), wire::Reply::DONE);

  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    seeds[1].mutable_push()->mutable_receipt()->set_batches(trial + 2);
    std::string bytes = seeds[trial % seeds.size()].SerializeAsString();
    bytes[random.below(bytes.size())] = static_cast<char>(random.next());
    wire::Request request;
    if (!request.ParseFromString(bytes) || request.has_setup() || request.has_await_order())
      continue;
    refused += ask(request, 0).outcome() == wire::Reply::FAILED ? 1 : 0;
  }
  EXPECT_GT(refused, 300);
  EXPECT_EQ(ask(seeds[0], 0).outcome(), wire::Reply::DONE);
}

}  // namespace
}  // namespace scull::dist
