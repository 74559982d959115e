#include <gtest/gtest.h>

#include <cmath>

#include "scull/base/random.h"
#include "scull/engine/metrics/binary_metrics.h"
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
      for (const float score : scores[label]) auc.add(score, label == 1);
    }
    EXPECT_DOUBLE_EQ(auc.value(),
                     ordered / static_cast<double>(scores[0].size() * scores[1].size()))
        << in_memory;
  }
}

TEST(BinaryMetrics, FineHistogramHoldsWhereBucketsFail) {
  Random random(1);
  for (const bool near_one : {false, true}) {
    BinaryMetrics metrics(BinaryMetrics::Auc::kExact);
    for (int row = 0; row < 20000; ++row) {
      const double chance = random.uniform();
      const float label = random.uniform() < chance ? 1 : 0;
      const auto score = static_cast<float>(near_one ? 1 - 2e-4 * (1.1 - chance) : 2e-4 * chance);
      metrics.add({&score, 1}, {&label, 1}, 0);
    }
    const MetricValues values = metrics.values();
    EXPECT_GT(values.at("auc"), 0.8);
    EXPECT_NEAR(metrics.running_auc(), values.at("auc"), 1e-4);
    EXPECT_EQ(values.at("auc_bucketed"), 0.5);
  }
}

TEST(BinaryMetrics, HaveNoAucForOneClass) {
  BinaryMetrics metrics(BinaryMetrics::Auc::kExact);
  metrics.add(std::vector<float>{0, 0.5, 1}, std::vector<float>{0, 0, 0}, 6);
  const MetricValues values = metrics.values();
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
