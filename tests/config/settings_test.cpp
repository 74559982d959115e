#include "scull/config/settings.h"

#include "support/expect.h"

namespace scull::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Type = Key::Type;

Settings settings_of(const std::string& yaml, const std::vector<std::string>& overrides = {}) {
  ConfigNode root = parse_yaml(yaml, "c.yaml");
  for (const std::string& assignment : overrides) apply_override(root, assignment);
  return {root,
          {{.name = "run.epochs", .type = Type::kInteger, .fallback = "1", .least = 1},
           {.name = "run.rate", .type = Type::kReal},
           {.name = "run.fast", .type = Type::kFlag, .fallback = "false"},
           {.name = "run.sizes", .type = Type::kIntegers, .fallback = "[1, 2]"},
           {.name = "run.path", .type = Type::kText},
           {.name = "run.rule", .type = Type::kChoice, .choices = "adam sgd"},
           {.name = "run.legacy", .role = Key::Role::kNoEffect},
           {.name = "run.fleet",
            .type = Type::kFlag,
            .role = Key::Role::kUnavailable,
            .help = "ships"}}};
}

TEST(Settings, ReadValuesAsPaddleRecWritesThem) {
  const Settings settings = settings_of(
      "\xEF\xBB\xBFrun:\r\n  epochs : 2\r\n  epochs: 1_000\r\n  rate: 5e-6\r\n  fast: 1\r\n  rule: "
      "Adam\r\n  fleet: False\r\n");
  EXPECT_EQ(settings.integer("run.epochs"), 1000);
  EXPECT_EQ(settings.origin("run.epochs"), "c.yaml:3");
  EXPECT_EQ(settings.real("run.rate"), 5e-6);
  EXPECT_TRUE(settings.flag("run.fast"));
  EXPECT_EQ(settings.text("run.rule"), "adam");
  EXPECT_THAT(settings.integers("run.sizes"), ElementsAre(1, 2));
  EXPECT_FALSE(settings.has("run.path"));
  EXPECT_TRUE(settings.idle_keys().warnings().empty());
}

TEST(Settings, TakeACarriageReturnAloneAsALineEnd) {
  EXPECT_EQ(settings_of("# note\rrun:\r  epochs: 2\r").integer("run.epochs"), 2);
}

TEST(Settings, FollowAnchorsAndMerges) {
  const Settings settings =
      settings_of("base: &b {epochs: 3, rate: 1}\nrun:\n  rate: 2\n  <<: *b\n");
  EXPECT_EQ(settings.integer("run.epochs"), 3);
  EXPECT_EQ(settings.real("run.rate"), 2);
  EXPECT_THAT([] { settings_of("a: &a [*a]"); }, refuses("alias"));
}

TEST(Settings, OverridesAreYamlAndWin) {
  const Settings settings =
      settings_of("run: {fast: true}\nrun.epochs: 2",
                  {"run.fast=False", "run.sizes=[3,4]", "run.path=a=b", "run.epochs=5"});
  EXPECT_FALSE(settings.flag("run.fast"));
  EXPECT_THAT(settings.integers("run.sizes"), ElementsAre(3, 4));
  EXPECT_EQ(settings.text("run.path"), "a=b");
  EXPECT_EQ(settings.integer("run.epochs"), 5);
  EXPECT_THAT([] { settings_of("run: {}", {"epochs"}); }, refuses("key=value"));
}

TEST(Settings, OverridesFindListItemsByName) {
  ConfigNode root = parse_yaml("runner: [{name: a, n: 1}, {name: b, n: 1}]", "c.yaml");
  apply_override(root, "runner.b.n=2");
  EXPECT_EQ(root.find("runner")->children[1].find("n")->text, "2");
  EXPECT_THAT([&] { apply_override(root, "runner.c.n=2"); }, refuses("no item named 'c'"));
}

TEST(Settings, RefuseMistakesWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"epochs: 0", "from 1"},          {"epochs: 1.5", "whole number"},
      {"epochs: [1]", "is a list"},     {"epochs: {a: 1}", "is a section"},
      {"rate: nan", "a number"},        {"rate: 0,1", "'0,1'"},
      {"fast: maybe", "true or false"}, {"sizes: 3", "a list"},
      {"sizes: [1, x]", "'x'"},         {"rule: rmsprop", "adam, sgd"},
      {"epoch: 2", "mean run.epochs"},  {"fleet: true", "needs ships"},
      {"path: a: b", "not valid YAML"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { settings_of("run:\n  " + mistake.first); },
                refuses("c.yaml:2: ", mistake.second));
  }
}

TEST(Settings, WarnOncePerKindOfIgnoredKey) {
  EXPECT_THAT(
      settings_of("run: {legacy: [1], colour: red}\nepochs: 3").idle_keys().warnings(),
      ElementsAre(HasSubstr("no effect: run.legacy"),
                  AllOf(HasSubstr("'run.colour' (c.yaml:1)"), HasSubstr("is run.epochs meant?"))));
  EXPECT_THAT(settings_of("run: {legacy: {a: 1, b: 2}}").idle_keys().without_effect,
              ElementsAre("run.legacy"));
}

}  // namespace
}  // namespace scull::test
