#include "scull/engine/slot_binding.h"

#include "data/reading.h"
#include "scull/base/host.h"
#include "scull/base/text.h"
#include "scull/data/slot_survey.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/list_widths.h"
#include "scull/models/rank/slot_inputs.h"
#include "scull/nn/heads.h"
#include "scull/nn/layers.h"
#include "support/captured_log.h"
#include "support/expect.h"

namespace scull::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Two id slots below 100 and two numbers, declared as `y a b` and `x:2`.
class SlotBinding : public testing::Test {
 protected:
  SlotBinding() {
    reading.options.schema = criteo_slot_schema(2, 100, 2);
    reading.options.reader.slots = DeclaredSlots{{"y", "a", "b"}, {{"x", 2}}, 9};
  }

  /// As a matcher has them: no label, and a masked list before an optional one.
  void use_lists(std::vector<std::string> names) {
    using Kind = Field::Kind;
    Schema& schema = reading.options.schema;
    schema.fields = {{"label", Kind::kLabel},
                     {"query", Kind::kIds, 1, 100},
                     {mask_field("query")},
                     {"other", Kind::kIds, 1, 100},
                     {"presence"}};
    schema.slots = {{"0", 1, 0, 1, true}, {"1", 3, 0, 1, true, true}};
    reading.options.reader.slots = DeclaredSlots{.sparse = std::move(names), .padding = 9};
  }

  /// The rows, with `-` for `kNoId`.
  std::vector<std::string> read(std::string_view text) {
    log::forget_warnings();
    Reading bound{.options = reading.options};
    bound.files.put("data/1", text);
    bound.options.files = find_data_files(bound.files, "data");
    Context context(bound.files, {.threads = 2});
    bound.options = bind_slots(context, bound.options);
    std::vector<std::string> rows = bound.all();
    for (std::string& row : rows) {
      std::vector<std::string> words;
      for (const std::string_view word : split(row, ' ')) {
        words.emplace_back(word == std::to_string(kNoId) ? "-" : word);
      }
      row = join(words, " ");
    }
    return rows;
  }

  std::string log_of(std::string_view text) {
    CapturedLog logged;
    read(text);
    return logged.take();
  }

  Reading reading;
};

TEST_F(SlotBinding, UsesTheOneUndeclaredSlotOfTheRightKindAndWidth) {
  EXPECT_THAT(read("y:1 a:1 b:2 u:0.5 u:3 narrow:1 word:p word:q\n"),
              ElementsAre("1 | 1 2 | 0.5 3"));
  EXPECT_THAT(read("y:1 a:1 u:7 real:0.5 big:100 two:1 two:1 x:4 x:5\n"),
              ElementsAre("1 | 1 7 | 4 5"));
  EXPECT_THAT(read("y:1 a:1 u:7 v:4 v:5\n"), ElementsAre("1 | 1 7 | 4 5"));
}

TEST_F(SlotBinding, PadsWhereTheChoiceIsNotClear) {
  EXPECT_THAT(read("y:1 a:1 b:2 u:1 u:2 v:3 v:4\n"), ElementsAre("1 | 1 2 | 9 9"));
  EXPECT_THAT(read("y:1 u:7 x:4 x:5\n"), ElementsAre("1 | 9 9 | 4 5"));
  EXPECT_THAT(read("y:1 a:1 b:2 u:1 u:2\ny:0 u:3\n"),
              ElementsAre("1 | 1 2 | 9 9", "0 | 9 9 | 9 9"));
  EXPECT_THAT(log_of("y:1 a:1 b:2 u:1\n"), HasSubstr("'x' never occurs, and is padded with 9. The "
                                                     "slots that do occur are 'u', 'a', 'b', 'y'"));
}

TEST_F(SlotBinding, LetsTheSlotWithoutAChoiceTakeFirst) {
  reading.options.schema = feat_slot_schema(2, 100);
  reading.options.reader.slots = DeclaredSlots{{"y", "k"}, {{"v", 2}}};
  EXPECT_THAT(read("y:1 ids:3 ids:4 values:0.5 values:1\n"), ElementsAre("1 | 3 4 | 0.5 1"));
}

TEST_F(SlotBinding, FindsASlotThatOccursOnlyInTheLastLine) {
  std::string text;
  while (text.size() < 1'500'000) text += "y:1 a:1 u:7 x:4 x:5 note:some-words-to-fill-the-line\n";
  text += "y:0 b:2";
  EXPECT_EQ(log_of(text), "");
  EXPECT_EQ(read(text)[0], "1 | 1 9 | 4 5");
}

TEST_F(SlotBinding, NeverGuessesTheLabelAndNeedsSomeInput) {
  EXPECT_THAT([&] { read("click:1 a:1 b:2\n"); }, refuses("the label 'y' never occurs", "'click'"));
  EXPECT_THAT([&] { read("y:1 word:p\n"); }, refuses("none of the declared slots", "'word'"));
  EXPECT_THAT([&] { read("1\t2\t3\n"); }, refuses("not of the form slot:value"));
  reading.options.needs_label = false;
  EXPECT_EQ(log_of("a:1 b:2 x:1 x:2\n"), "");
}

TEST_F(SlotBinding, GuessesNothingAmongCountlessNames) {
  std::string text = "y:1 a:1 b:2 u:1 u:2\n";
  for (size_t name = 0; name < SlotSurvey::kMostNames; ++name)
    text += fmt::format("y:1 n{}:1\n", name);
  EXPECT_EQ(read(text)[0], "1 | 1 2 | 9 9");
}

TEST_F(SlotBinding, WidensListsAndFillsTheirMasks) {
  use_lists({"q", "t"});
  // The second line takes the quick path, and the third leaves it halfway.
  EXPECT_THAT(read("q:1 t:4 q:2 q:3\nq:5 t:6 q:0 q:7\nq:8 t:1 t:2\nt:3\n"),
              ElementsAre("0 | 1 2 3 | 1 1 1 | 4 - | 1", "0 | 5 0 7 | 1 1 1 | 6 - | 1",
                          "0 | 8 - - | 1 0 0 | 1 2 | 1", "0 | 9 - - | 1 0 0 | 3 - | 1"));
}

TEST_F(SlotBinding, LetsOnlyScoringDoWithoutAnOptionalSlot) {
  use_lists({"q", "t"});
  EXPECT_EQ(log_of("q:1 u:2\n"), "");
  use_lists({"q"});
  EXPECT_THAT(read("q:1 1:2 :3\n"), ElementsAre("0 | 1 | 1 | 9 | 0"));
  reading.options.is_training_data = true;
  EXPECT_THAT([&] { read("q:1\n"); }, refuses("Declare them all for training"));
}

Model summing_model() {
  Model model{"sums"};
  const Value sums =
      rank::declare_lists(model, {{"y", "a"}}, {{.name = "table", .shape = {9, 3}}}).sums;
  nn::binary_head(nn::dense("output", sums, 1), field_input(model, "label"));
  return model;
}

TEST(ListWidths, ChangeTheInputsAndNoWeight) {
  const Model model = summing_model();
  const Model wide = with_list_widths(model, {5});
  EXPECT_THAT(list_widths(wide.schema), ElementsAre(5));
  EXPECT_THAT(to_string(wide.graph), HasSubstr("[batch, 5, 3]"));
  EXPECT_EQ(to_string(with_list_widths(wide, {1}).graph), to_string(model.graph));
}

TEST(ListWidths, AreRefusedByAGraphThatDependsOnThem) {
  Model model = summing_model();
  ops::flatten_rows(nn::embedding({.name = "other", .shape = {9, 3}, .padding_id = kNoId},
                                  field_input(model, "list.1")));
  EXPECT_THAT([&] { with_list_widths(model, {2}); },
              refuses("'sums' cannot take lists", "reshape"));
}

TEST(ListWidths, NeedTablesThatSkipThePadding) {
  Model model = summing_model();
  model.graph.weights()[0].padding_id = 0;
  EXPECT_THAT([&] { check_consistent(model); }, refuses("does not skip their padding"));
}

}  // namespace
}  // namespace scull::test
