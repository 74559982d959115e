#include <gtest/gtest.h>

#include <chrono>
#include <numeric>

#include "scull/base/hash.h"
#include "scull/base/output_file.h"
#include "scull/base/random.h"
#include "scull/base/text.h"
#include "scull/base/thread_team.h"
#include "support/expect.h"
#include "support/memory_file_system.h"

namespace scull::test {
namespace {

TEST(ThreadTeam, SharesCoverEveryItemOnce) {
  for (const int count : {1, 2, 3, 64}) {
    for (const int64_t items : {0, 1, 15, 16, 1000}) {
      int64_t next = 0;
      for (int index = 0; index < count; ++index) {
        const Range range = Share{index, count}.of(items, 16);
        EXPECT_EQ(range.begin, next);
        next = range.end;
      }
      EXPECT_EQ(next, items);
    }
  }
}

TEST(ThreadTeam, RunsEveryMemberWhetherItSpinsOrSleeps) {
  ThreadTeam team(4);
  std::vector<int> calls(4);
  for (int round = 0; round < 2000; ++round) {
    if (round % 200 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    team.run([&](Share share) { ++calls[share.index]; });
  }
  EXPECT_THAT(calls, testing::Each(2000));
}

TEST(ThreadTeam, RethrowsTheLowestMembersErrorAndGoesOn) {
  ThreadTeam team(3);
  const auto throwing = [](Share share) {
    if (share.index > 0) fail("member {}", share.index);
  };
  EXPECT_THAT([&] { team.run(throwing); }, refuses("member 1"));
  EXPECT_NO_THROW(team.run([](Share) {}));
}

TEST(Random, HasTheRightMoments) {
  constexpr int kDraws = 200000;
  Random random(1);
  double normal = 0;
  double truncated = 0;
  for (int i = 0; i < kDraws; ++i) {
    normal += std::pow(random.normal(), 2);
    const double x = random.fork(i).truncated_normal();
    ASSERT_LE(std::abs(x), 2);
    truncated += x * x;
  }
  EXPECT_NEAR(normal / kDraws, 1, 0.01);
  EXPECT_NEAR(truncated / kDraws, 0.7737, 0.01);
}

TEST(Hash, MatchesPublishedValues) {
  EXPECT_EQ(xxh32("1468fd1e64"), 4190830579);
  EXPECT_EQ(python2_hash("a"), 12416037344);
  EXPECT_EQ(sha256_hex("abc").substr(0, 16), "ba7816bf8f01cfea");
  EXPECT_EQ(Checksum().hex(), "2d06800538d394c2");
}

TEST(Text, KnowsASlipFromAnotherWord) {
  for (const char* slip : {"epoch", "epochss", "epocsh", "Epochs", "apochs"}) {
    EXPECT_TRUE(one_slip_apart("epochs", slip)) << slip;
  }
  for (const char* other : {"epo", "spoche", "steps"})
    EXPECT_FALSE(one_slip_apart("epochs", other)) << other;
}

TEST(Text, QuotingHidesControlBytes) { EXPECT_EQ(quote("a\x1b[2J\n"), "'a\\x1b[2J\\x0a'"); }

TEST(OutputFile, LeavesTheOldFileUnlessCommitted) {
  MemoryFileSystem files;
  files.put("out/scores", "old");
  OutputFile(files, "out/scores").write("abandoned");
  EXPECT_EQ(files.read_all("out/scores"), "old");
  OutputFile file(files, "out/scores");
  file.write("new");
  file.commit();
  EXPECT_EQ(files.read_all("out/scores"), "new");
  EXPECT_THAT(files.list("out"), testing::ElementsAre("scores"));
}

}  // namespace
}  // namespace scull::test
