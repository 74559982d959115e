#include "scull/dist/hub.h"

#include <gtest/gtest.h>

#include <future>

namespace scull::dist {
namespace {

using namespace std::chrono_literals;

/// The hub of a chief and one other worker.
class HubOfTwo : public testing::Test {
 protected:
  wire::Reply beat(int worker, bool is_farewell = false) {
    wire::Request request = request_from(worker);
    request.mutable_beat()->set_cluster(node_.cluster_name());
    request.mutable_beat()->set_is_first(true);
    request.mutable_beat()->set_is_farewell(is_farewell);
    return answer(request);
  }

  void break_connection(int worker) {
    wire::Request request = request_from(worker);
    request.mutable_beat()->set_cluster(node_.cluster_name());
    hub_.answer(request, [] { return true; });
  }

  uint64_t begin() {
    wire::Request request = request_from(0);
    request.mutable_begin();
    return answer(request).generation();
  }

  std::future<void> end_with(int status) {
    beat(0);
    wire::Request request = request_from(0);
    *request.mutable_leave() = verdict_of(status, "");
    answer(request);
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

TEST_F(HubOfTwo, BeginsNoGenerationWithThoseThatHaveFallenSilent) {
  beat(0);
  beat(1);
  EXPECT_EQ(begin(), 0);
}

// The waits are shorter than the six seconds after which the hub gives a process up.

TEST_F(HubOfTwo, StaysUntilASuccessIsConfirmedSinceItsReplyMayBeLost) {
  beat(1);
  const std::future<void> ending = end_with(0);
  EXPECT_TRUE(beat(1).has_verdict());
  EXPECT_EQ(ending.wait_for(100ms), std::future_status::timeout);
  beat(1, /*is_farewell=*/true);
  EXPECT_EQ(ending.wait_for(5s), std::future_status::ready);
}

TEST_F(HubOfTwo, WaitsForAProcessWhoseConnectionBroke) {
  break_connection(1);
  const std::future<void> ending = end_with(0);
  EXPECT_EQ(ending.wait_for(100ms), std::future_status::timeout);
  beat(1, /*is_farewell=*/true);
}

TEST_F(HubOfTwo, NeedsNoConfirmationOfAFailure) {
  beat(1);
  const std::future<void> ending = end_with(1);
  EXPECT_TRUE(beat(1).has_verdict());
  EXPECT_EQ(ending.wait_for(5s), std::future_status::ready);
}

TEST_F(HubOfTwo, GivesNoRankToAnEarlierJobsFarewell) {
  EXPECT_EQ(beat(1, /*is_farewell=*/true).outcome(), wire::Reply::STALE);
}

}  // namespace
}  // namespace scull::dist
