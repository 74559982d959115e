// What the readers of PaddleRec's dcn, dcn_v2 and autoint do.

#include <cmath>

#include "data/reading.h"
#include "support/expect.h"

namespace scull::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> read_as(const std::string& format, std::string_view text) {
  Reading reading;
  reading.options.reader.format = format;
  if (format == "autoint") reading.options.schema = feat_slot_schema(2, 100);
  return reading.of(text);
}

TEST(DcnFormats, TakeAnEmptyIdAsAbsent) {
  EXPECT_THAT(read_as("slot-dcn", "click:1 1:4 2:5\nclick:1 1: 2:6\nclick:0 1:7 2:8\n"),
              ElementsAre("1 | 4 5 | 0 0", "1 | 0 6 | 0 0", "0 | 7 8 | 0 0"));
  EXPECT_THAT([] { read_as("slot-dcn", "click:1 1:4 dense_feature: dense_feature:1\n"); },
              refuses("slot dense_feature"));
}

TEST(DcnFormats, TheSecondTakesLogarithmsOnBothPaths) {
  const std::string line = "click:1 1:4 2:5 dense_feature:0 dense_feature:3\n";
  const std::string row = fmt::format("1 | 4 5 | 0 {}", std::log(4.0F));
  EXPECT_THAT(read_as("slot-dcn-v2", line + line), ElementsAre(row, row));
  EXPECT_THAT([] { read_as("slot-dcn-v2", "click:1 dense_feature:-1 dense_feature:1\n"); },
              refuses("data/a:1: slot dense_feature: -1 is not above -1"));
}

TEST(AutoIntFormat, ReadsALabelIndicesAndValues) {
  EXPECT_THAT(read_as("autoint", "1 3 99 0.5 1\r\n0 0 7 -2 1e1 \n"),
              ElementsAre("1 | 3 99 | 0.5 1", "0 | 0 7 | -2 10"));
  for (const auto& fault :
       std::vector<std::pair<std::string, std::string>>{{"1 3 99 0.5\n", "has 4 words"},
                                                        {"1 3 99 0.5 1 1\n", "has 6 words"},
                                                        {"2 3 99 0.5 1\n", "slot label"},
                                                        {"1 3 100 0.5 1\n", "slot feat_idx"},
                                                        {"1 3 99 nan 1\n", "slot feat_value"}}) {
    EXPECT_THAT([&] { read_as("autoint", fault.first); }, refuses("data/a:1: ", fault.second));
  }
}

TEST(AutoIntFormat, RefusesAModelOfOtherSlots) {
  Reading reading;
  reading.options.reader.format = "autoint";
  EXPECT_THAT([&] { reading.of("1 3 99 0.5 1\n"); }, refuses("only autoint"));
}

}  // namespace
}  // namespace scull::test
