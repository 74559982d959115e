#include "fuzz/parsers.h"

#include <gtest/gtest.h>

#include "scull/base/random.h"

namespace scull::test {
namespace {

TEST(Parsers, AcceptOrRefuseMutationsOfAValidFile) {
  using namespace std::string_view_literals;
  constexpr std::string_view kTelling = ",;:|\"'\n\r\t {}[].-e019#\\\0\xff\xe4"sv;
  for (const FuzzedParser& parser : fuzzed_parsers()) {
    ASSERT_EQ(fuzz_parser(parser.name, parser.seed), 3) << parser.name;
    Random random(1);
    int changed = 0;
    for (int round = 0; round < 150; ++round) {
      std::string bytes = parser.seed;
      for (uint64_t edits = 1 + random.below(4); edits > 0; --edits) {
        bytes.replace(random.below(bytes.size()), random.below(3), random.below(3),
                      kTelling[random.below(kTelling.size())]);
      }
      changed += fuzz_parser(parser.name, bytes) == 3 ? 0 : 1;
    }
    EXPECT_GT(changed, 15) << parser.name;
  }
}

}  // namespace
}  // namespace scull::test
