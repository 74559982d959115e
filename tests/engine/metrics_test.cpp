#include <gtest/gtest.h>

#include <cmath>

#include "scull/base/random.h"
#include "scull/engine/metrics/measurement.h"
#include "scull/engine/score_file.h"

namespace scull::test {
namespace {

TEST(ExactAuc, EqualsCountingPairsWhetherItSpillsOrNot) {
  Random random(1);
  std::array<std::vector<float>, 2> scores;
  for (int row = 0; row < 1500; ++row) {
    const auto score = static_cast<float>(random.below(200)) / 199;
    scores[random.uniform() < score ? 1 : 0].push_back(score);
  }
  double ordered = 0;
  for (const float negative : scores[0]) {
    for (const float positive : scores[1])
      ordered += positive == negative ? 0.5 : static_cast<double>(positive > negative);
  }
  for (const int64_t in_memory : {1, 64, 750, 10000}) {
    ExactAuc auc(in_memory);
    for (const int label : {1, 0}) {
      for (const float score : scores[label]) auc.add(score, static_cast<float>(label));
    }
    EXPECT_DOUBLE_EQ(auc.finish(),
                     ordered / static_cast<double>(scores[0].size() * scores[1].size()))
        << in_memory;
  }
}

TEST(ExactAuc, CountsAWeightAsThatManyRowsWhetherItSpillsOrNot) {
  for (const int64_t in_memory : {4, 100, 10000}) {
    Random random(2);
    ExactAuc weighted(in_memory);
    ExactAuc repeated;
    GroupAuc grouped(in_memory);
    for (int row = 0; row < 600; ++row) {
      const auto score = static_cast<float>(random.below(50)) / 49;
      const float label = random.uniform() < score ? 1 : 0;
      const uint64_t times = random.below(3);
      weighted.add(score, label, static_cast<float>(times));
      grouped.add({7, 1, score, label, static_cast<float>(times)});
      grouped.add({random.below(9), 0, score, 1, 1});
      for (uint64_t time = 0; time < times; ++time) repeated.add(score, label);
    }
    const double expected = repeated.finish();
    EXPECT_EQ(weighted.finish(), expected);
    const std::vector<GroupAuc::Mean> means = grouped.finish(2);
    EXPECT_TRUE(std::isnan(means[0].value()));
    EXPECT_DOUBLE_EQ(means[1].value(), expected);
  }
}

TEST(Measurement, FineHistogramHoldsWhereBucketsFail) {
  Random random(1);
  for (const bool near_one : {false, true}) {
    Measurement metrics(Task::kBinary, {});
    for (int row = 0; row < 20000; ++row) {
      const double chance = random.uniform();
      const float label = random.uniform() < chance ? 1 : 0;
      const auto score = static_cast<float>(near_one ? 1 - 2e-4 * (1.1 - chance) : 2e-4 * chance);
      metrics.add({.scores = {&score, 1}, .labels = {&label, 1}});
    }
    const MetricValues values = metrics.finish().metrics;
    EXPECT_GT(values.at("auc"), 0.8);
    EXPECT_NEAR(metrics.running().headline(), values.at("auc"), 1e-4);
    EXPECT_EQ(values.at("auc_bucketed"), 0.5);
  }
}

TEST(Measurement, HaveNoAucForOneClass) {
  Measurement metrics(Task::kBinary, {});
  metrics.add({.scores = std::vector<float>{0, 0.5, 1},
               .labels = std::vector<float>{0, 0, 0},
               .loss_sum = 6});
  const MetricValues values = metrics.finish().metrics;
  EXPECT_TRUE(std::isnan(values.at("auc")));
  EXPECT_EQ(values.at("auc_bucketed"), 0);
  EXPECT_EQ(values.at("logloss"), 2);
  EXPECT_EQ(values.at("accuracy"), 2.0 / 3);
}

TEST(CsvCell, KeepsTextAsText) {
  EXPECT_EQ(csv_cell("007"), "007");
  EXPECT_EQ(csv_cell("-1.5 -2"), "-1.5 -2");
  EXPECT_EQ(csv_cell("a,\"b\""), "\"a,\"\"b\"\"\"");
  for (const std::string formula : {"=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1"})
    EXPECT_EQ(csv_cell(formula), "'" + formula);
}

}  // namespace
}  // namespace scull::test
