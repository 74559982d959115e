#include "scull/dist/ledger.h"

#include <gtest/gtest.h>

#include "scull/base/random.h"

namespace scull::dist {
namespace {

TEST(Ledger, NoOrderOfEventsPassesTheBoundOrStalls) {
  constexpr int kWorkers = 4;
  for (const int64_t bound : {0, 1, 5, 20}) {
    Ledger ledger(kWorkers, bound);
    Random random(bound);
    std::vector<int64_t> open(kWorkers);
    std::vector<int64_t> versions(kWorkers);
    for (int event = 0; event < 5000; ++event) {
      // Worker 0 is ten times as slow as the others.
      const auto worker = static_cast<int>((random.below(31) + 9) / 10);
      if (open[worker] > 0 && random.below(2) == 0) {
        wire::Push push;
        push.set_tickets(1 + static_cast<int64_t>(random.below(open[worker])));
        open[worker] -= push.tickets();
        ledger.enter(worker, push, 0);
        continue;
      }
      wire::Pull pull;
      wire::Pulled pulled;
      pull.set_takes_ticket(true);
      pull.set_version(versions[worker]);
      const bool is_let = ledger.let_pull(worker, pull, pulled);
      ASSERT_TRUE(is_let || std::ranges::max(open) > 0);
      if (is_let) ++open[worker];
      if (is_let && pull.wants_dense()) versions[worker] = pulled.version();
    }
    const wire::News news = ledger.take_news();
    EXPECT_GT(news.staleness_count(), 100);
    EXPECT_LE(news.most_staleness(), bound);
    EXPECT_GE(news.most_staleness(), bound / 2);
  }
}

}  // namespace
}  // namespace scull::dist
