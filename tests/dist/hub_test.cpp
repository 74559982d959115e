#include "scull/dist/hub.h"

#include <gtest/gtest.h>

#include <future>

namespace scull::dist {
namespace {

using namespace std::chrono_literals;

/// The hub of a chief and one other worker, which has been told how the job has ended.
class EndingHub : public testing::Test {
 protected:
  wire::Reply beat(int worker, bool is_farewell = false) {
    wire::Request request = request_from(worker);
    request.mutable_beat()->set_cluster(node_.cluster_name());
    request.mutable_beat()->set_is_first(true);
    request.mutable_beat()->set_is_farewell(is_farewell);
    return answer(request);
  }

  std::future<void> end_with(int status) {
    beat(0);
    wire::Request request = request_from(0);
    *request.mutable_leave() = verdict_of(status, "");
    answer(request);
    EXPECT_TRUE(beat(1).has_verdict());
    return std::async(std::launch::async, [this] { hub_.await_farewells(); });
  }

 private:
  static wire::Request request_from(int worker) {
    wire::Request request;
    request.mutable_from()->set_index(worker);
    request.mutable_from()->set_incarnation(1 + worker);
    return request;
  }

  wire::Reply answer(const wire::Request& request) {
    return hub_.answer(request, [] { return false; }).value_or(wire::Reply());
  }

  Node node_{.placement = {.workers = 2, .shards = {"", ""}, .is_collective = true}};
  Hub hub_{node_};
};

// The waits are shorter than the six seconds after which the hub gives a process up.

TEST_F(EndingHub, StaysUntilASuccessIsConfirmedSinceItsReplyMayBeLost) {
  const std::future<void> ending = end_with(0);
  EXPECT_EQ(ending.wait_for(100ms), std::future_status::timeout);
  EXPECT_TRUE(beat(1).has_verdict());
  beat(1, /*is_farewell=*/true);
  EXPECT_EQ(ending.wait_for(5s), std::future_status::ready);
}

TEST_F(EndingHub, NeedsNoConfirmationOfAFailure) {
  EXPECT_EQ(end_with(1).wait_for(5s), std::future_status::ready);
}

}  // namespace
}  // namespace scull::dist
