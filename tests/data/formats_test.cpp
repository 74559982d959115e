#include "data/reading.h"
#include "scull/base/random.h"
#include "scull/base/text.h"
#include "scull/data/formats/criteo_raw.h"
#include "scull/data/synthetic.h"
#include "support/expect.h"

namespace scull::test {
namespace {

using testing::ElementsAre;

constexpr std::string_view kGood = "click:1 dense_feature:0.5 dense_feature:2 1:7 2:8\n";

TEST(SlotFormat, TakesAnyOrderAndPadsMissingSlots) {
  EXPECT_THAT(Reading().of("2:8 dense_feature:1e-3 other:x click:0 dense_feature:+2 1:007:note\n"
                           "click:1 2:999999999999\n"
                           "\t click:1.0   1:3\t2:4 \n"),
              ElementsAre("0 | 7 8 | 0.001 2", "1 | 0 999999999999 | 0 0", "1 | 3 4 | 0 0"));
}

TEST(SlotFormat, NamesTheLineAndSlotOfEachFault) {
  const std::vector<std::array<std::string, 3>> faults{
      {"1:7", "1:7x", "slot 1: the id '7x'"},
      {"1:7", "1:", "slot 1: the id ''"},
      {"1:7", "1:7.0", "slot 1: the id '7.0'"},
      {"1:7", "17", "the token '17'"},
      {"1:7", "1:7 1:9", "slot 1: it has 2 values"},
      {"2:8", "2:-1", "slot 2: the id '-1' is outside"},
      {"2:8", "2:1000000000000", "slot 2: the id '1000000000000' is outside"},
      {"2:8", "2:18446744073709551617", "slot 2: the id '18446744073709551617' is outside"},
      {"2:8", "2:8\rclick:0", "a carriage return"},
      {" dense_feature:2", "", "slot dense_feature: it has 1 values"},
      {":0.5", ":nan", "slot dense_feature: 'nan'"},
      {":0.5", ":-inf", "slot dense_feature: '-inf'"},
      {":0.5", ":1e39", "slot dense_feature: '1e39'"},
      {":0.5", ":0,5", "slot dense_feature: '0,5'"},
      {"click:1", "click:2", "slot click: the label must be 0 or 1"},
      {"click:1", "", "slot click: the label is missing"},
  };
  for (const auto& [from, to, message] : faults) {
    std::string bad(kGood);
    bad.replace(bad.find(from), from.size(), to);
    const std::string text = fmt::format("{0}\n{0}{1}", kGood, bad);
    EXPECT_THAT([&] { Reading().of(text); }, refuses("data/a:4: " + message));
  }
}

TEST(SlotFormat, NeedsNoLabelToPredictButSomeSlot) {
  Reading reading;
  reading.options.needs_label = false;
  EXPECT_THAT(reading.of("1:3\nclick:? 1:4\nclick:? 1:5\n"),
              ElementsAre("0 | 3 0 | 0 0", "0 | 4 0 | 0 0", "0 | 5 0 | 0 0"));
  EXPECT_THAT([&] { reading.of("feat_idx:3\n"); }, refuses("none of the model's slots"));
}

TEST(SlotFormat, RefusesDataWhoseSlotsAllHaveOtherNames) {
  EXPECT_THAT([] { Reading().of("click:1 C1:3 C2:4\n"); },
              refuses("data/a: ", "dense_feature, 1, 2", "'C1', 'C2'"));
  EXPECT_THAT(Reading().of("click:1\n"), ElementsAre("1 | 0 0 | 0 0"));
}

// The first line of a file takes the careful path, and a line after a similar one the quick path.
TEST(SlotFormat, QuickPathAgreesWithCarefulOneOnDamagedLines) {
  const std::string good =
      "click:1 note:abc dense_feature:0.12345678901234 dense_feature:-2e1 1:12345678 2:8";
  constexpr std::string_view kAlphabet = "0123456789 :.-+e\tx\r\xff";
  const Schema schema = Reading().options.schema;
  const auto parse_last = [&](const std::vector<std::string>& lines) {
    const auto parser = Registry<Format>::find("slot")->make_parser(schema, {}, true);
    Batch batch(schema);
    for (const std::string& line : lines) {
      const std::string padded = line + "\n" + std::string(kLinePadding, '7');
      batch.make_room(batch.rows + 1);
      try {
        parser->parse({padded.data(), line.size()}, batch);
      } catch (const BadRow& bad) {
        return std::string(bad.what());
      }
      ++batch.rows;
    }
    return rows_of(batch).back();
  };
  Random random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string line = good;
    for (uint64_t edit = random.below(3); edit < 3; ++edit) {
      const size_t at = random.below(line.size() + 1);
      const size_t dropped = random.below(3);
      const size_t added = random.below(2) * (round % 50 == 0 ? 12 : 1);
      line.replace(at, dropped, added, kAlphabet[random.below(kAlphabet.size())]);
    }
    ASSERT_EQ(parse_last({good, line}), parse_last({line})) << quote(line);
  }
}

TEST(CriteoRaw, HashesAsPaddleRecDoes) {
  const auto ids = [](bool python2) {
    using formats::criteo::hash_token;
    return std::vector{hash_token(0, "68fd1e64", python2, 1000001),
                       hash_token(8, "a73ee510", python2, 1000001),
                       hash_token(25, "", python2, 1000001)};
  };
  EXPECT_THAT(ids(false), ElementsAre(826389, 531581, 411239));
  EXPECT_THAT(ids(true), ElementsAre(715353, 27346, 26223));
}

class CriteoRawRows : public testing::Test {
 protected:
  CriteoRawRows() {
    reading.options.schema = criteo_slot_schema(26, 1000001, 13);
    reading.options.reader.format = "criteo-raw";
  }

  Reading reading;
  const std::string line =
      "1\t40\t600" + std::string(12, '\t') + "68fd1e64" + std::string(25, '\t');
};

TEST_F(CriteoRawRows, ScalesNumbersWithoutClippingAndHashesEmptyTokens) {
  EXPECT_THAT(reading.of(line + "\r\n")[0],
              testing::MatchesRegex("1 \\| 826389 .* 411239 \\| 2 1 0 0 0 0 0 0 0 0 0 0 0"));
}

TEST_F(CriteoRawRows, EqualTheSameRowsAsSlots) {
  std::string raw;
  std::string slots;
  for (int row = 0; row < 50; ++row) {
    synthesize_row("criteo-raw", 1, row, raw);
    synthesize_row("criteo-slot", 1, row, slots);
  }
  const std::vector<std::string> from_raw = reading.of(raw);
  reading.options.reader.format = "slot";
  EXPECT_EQ(reading.of(slots), from_raw);
}

TEST_F(CriteoRawRows, NameTheColumnOfEachFault) {
  EXPECT_THAT([&] { reading.of("2" + line.substr(1)); }, refuses("data/a:1: slot label"));
  EXPECT_THAT([&] { reading.of("1\tx" + line.substr(2)); }, refuses("data/a:1: slot I1"));
  EXPECT_THAT([&] { reading.of(line + "\t"); }, refuses("41 columns"));
  EXPECT_THAT([&] { reading.of(line.substr(0, line.size() - 2)); },
              refuses("slot C25", "38 columns"));
  EXPECT_THAT([&] { reading.of(line + std::string(300, 'a')); }, refuses("slot C26", "longer"));
  reading.options.schema = criteo_slot_schema(26, 1000, 13);
  EXPECT_THAT([&] { reading.of(line); }, refuses("slot C1", "data.hash_buckets"));
  reading.options.schema = feat_slot_schema(39, 1000001);
  EXPECT_THAT([&] { reading.of(line); }, refuses("not what this model reads"));
}

TEST_F(CriteoRawRows, MayLackTheLabelColumnToPredictButNotInOneLineOnly) {
  reading.options.needs_label = false;
  EXPECT_EQ(reading.of(line.substr(2)), reading.of(line));
  EXPECT_EQ(reading.of(line.substr(2) + "\n" + std::string(38, '\t') + "\n\t\n").size(), 2);
  EXPECT_THAT([&] { reading.of(line + "\n" + line.substr(2)); },
              refuses("data/a:2: ", "39 columns"));
}

}  // namespace
}  // namespace scull::test
