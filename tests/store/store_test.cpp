#include "scull/store/store.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "scull/base/random.h"
#include "scull/graph/ops/sources.h"
#include "scull/nn/layers.h"
#include "scull/store/distinct_ids.h"
#include "support/expect.h"
#include "support/graph_runner.h"

namespace scull::test {
namespace {

constexpr int64_t kRows = 3000;  // Several chunks of a dense update.

Graph two_tables_and_a_matrix(const Penalty& penalty, int64_t rows = kRows) {
  Graph graph;
  const Value ids = ops::input(graph, "ids", {{batch_dim(), 1}, Element::kId});
  const Initializer normal = Initializer::normal(1);
  nn::embedding({.name = "narrow", .shape = {rows, 1}, .initializer = normal, .penalty = penalty},
                ids);
  nn::embedding({.name = "wide", .shape = {rows, 9}, .initializer = normal, .penalty = penalty},
                ids);
  ops::parameter(graph,
                 {.name = "matrix", .shape = {5, 7}, .initializer = normal, .penalty = penalty});
  return graph;
}

Arrays contents(const Store& store) {
  Arrays arrays;
  for (const StoredTensor& tensor : store.tensors()) {
    std::vector<float> values(tensor.shape[0] * tensor.shape[1]);
    store.read(tensor.name, {0, tensor.shape[0]}, values.data());
    arrays[tensor.name].assign(values.begin(), values.end());
  }
  return arrays;
}

/// One step's gradients, for a few rows.
struct Step {
  std::vector<uint64_t> ids{2999, 0, 1500, 7, 1499};
  std::map<std::string, std::vector<float>> values;

  explicit Step(Random& random) {
    ids[3] += random.below(3);
    for (const auto& [name, count] : {std::pair{"narrow", 5}, {"wide", 45}, {"matrix", 35}}) {
      for (int i = 0; i < count; ++i) values[name].push_back(static_cast<float>(random.normal()));
    }
  }

  Gradients gradients() {
    return {{values["matrix"].data()}, {{ids, {values["narrow"].data(), values["wide"].data()}}}};
  }
};

/// The textbook rules, one element at a time.
void apply(const Optimizer& o, const Penalty& penalty, int number, Step& step, Arrays& state) {
  double squares = 0;
  for (const auto& entry : step.values) {
    for (const double g : entry.second) squares += g * g;
  }
  const double scale = o.clip_norm > 0 ? std::min(1.0, o.clip_norm / std::sqrt(squares)) : 1;
  for (const auto& [name, given] : step.values) {
    const size_t width = given.size() / 5;
    for (size_t i = 0; i < state[name].size(); ++i) {
      const size_t row =
          name == "matrix" ? i / width : std::ranges::find(step.ids, i / width) - step.ids.begin();
      if (row == 5 && o.lazy.value_or(!penalty.any())) continue;
      double& w = state[name][i];
      double g = row == 5 ? 0 : scale * given[row * width + i % width];
      g += penalty.l1 * std::copysign(1, w) + penalty.l2 * w;
      if (o.rule == Optimizer::Rule::kAdagrad) {
        g /= std::sqrt(state[name + "/squares"][i] += g * g) + o.epsilon;
      } else if (o.rule == Optimizer::Rule::kAdam) {
        double& m = state[name + "/mean"][i];
        double& v = state[name + "/variance"][i];
        m = o.beta1 * m + (1 - o.beta1) * g;
        v = o.beta2 * v + (1 - o.beta2) * g * g;
        g = m / (1 - std::pow(o.beta1, number)) /
            (std::sqrt(v / (1 - std::pow(o.beta2, number))) + o.epsilon);
      }
      w -= o.learning_rate * g;
    }
  }
}

TEST(LocalStore, FollowsEachRule) {
  ThreadTeam team(3);
  Random random(1);
  for (const auto rule :
       {Optimizer::Rule::kSgd, Optimizer::Rule::kAdagrad, Optimizer::Rule::kAdam}) {
    for (const std::optional<bool> lazy : {std::optional<bool>(), {true}, {false}}) {
      for (const Penalty penalty : {Penalty{}, Penalty{0.01, 0.1}}) {
        const Optimizer optimizer{.rule = rule, .learning_rate = 0.1, .clip_norm = 9, .lazy = lazy};
        const auto store =
            make_local_store(two_tables_and_a_matrix(penalty), DType::kFloat32, optimizer, team);
        store->initialize(1);
        Arrays expected = contents(*store);
        for (int number = 1; number <= 4; ++number) {
          Step step(random);
          ASSERT_TRUE(store->push(step.gradients(), number));
          apply(optimizer, penalty, number, step, expected);
        }
        expect_close(contents(*store), expected, 1e-6);
      }
    }
  }
}

TEST(LocalStore, TakesNoStepWithAGradientThatIsNotFinite) {
  ThreadTeam team(2);
  Random random(1);
  const auto store =
      make_local_store(two_tables_and_a_matrix({}), DType::kFloat32, Optimizer(), team);
  store->initialize(1);
  const Arrays before = contents(*store);
  for (const char* name : {"narrow", "wide", "matrix"}) {
    Step step(random);
    step.values[name].back() = name[0] == 'w' ? INFINITY : NAN;
    EXPECT_FALSE(store->push(step.gradients(), 1));
  }
  EXPECT_EQ(contents(*store), before);
}

TEST(LocalStore, SetsStateInsteadOfTrainingIt) {
  Graph graph;
  ops::parameter(graph, {.name = "bias", .kind = Weight::Kind::kBias, .shape = {1, 1}});
  ops::parameter(graph, {.name = "state", .kind = Weight::Kind::kState, .shape = {1, 2}});
  ThreadTeam team(2);
  const Optimizer optimizer{
      .rule = Optimizer::Rule::kAdagrad, .learning_rate = 1, .epsilon = 1, .clip_norm = 3};
  const auto store = make_local_store(graph, DType::kFloat32, optimizer, team);
  const float gradient = 3;
  std::vector<float> next{0x1p100, -2};
  ASSERT_TRUE(store->push({.dense = {&gradient, next.data()}}, 1));
  const Arrays unclipped{{"bias", {-0.75}}, {"bias/squares", {9}}, {"state", {0x1p100, -2}}};
  EXPECT_EQ(contents(*store), unclipped);
  next = {1, NAN};
  EXPECT_FALSE(store->push({.dense = {&gradient, next.data()}}, 2));
  EXPECT_EQ(contents(*store), unclipped);
}

TEST(LocalStore, DoesNotRescaleFtrlWeightsWithTheRate) {
  ThreadTeam team(1);
  const auto trained = [&](Optimizer::Rule rule) {
    const auto store = make_local_store(two_tables_and_a_matrix({}), DType::kFloat32,
                                        Optimizer{.rule = rule, .learning_rate = 0.1}, team);
    store->initialize(1);
    Random random(1);
    for (int number = 1; number <= 4; ++number) {
      store->set_rate_factor(std::pow(0.3, number));
      EXPECT_TRUE(store->push(Step(random).gradients(), number));
    }
    Arrays weights = contents(*store);
    std::erase_if(weights, [](const auto& entry) { return entry.first.ends_with("/linear"); });
    return weights;
  };
  // Without penalties the two rules are one.
  expect_close(trained(Optimizer::Rule::kFtrl), trained(Optimizer::Rule::kAdagrad), 1e-6);
}

TEST(LocalStore, FirstRowsDependOnSeedNameAndIdAlone) {
  const auto first_rows = [](uint64_t seed, int threads, int64_t rows) {
    ThreadTeam team(threads);
    const auto store =
        make_local_store(two_tables_and_a_matrix({}, rows), DType::kFloat32, {}, team);
    store->initialize(seed);
    std::vector<double> values = contents(*store).at("wide");
    values.resize(900);
    return values;
  };
  EXPECT_EQ(first_rows(1, 1, 100), first_rows(1, 3, 200));
  EXPECT_NE(first_rows(1, 1, 100), first_rows(2, 1, 100));
}

TEST(LocalStore, RefusesTablesBeyondTheMachine) {
  ThreadTeam team(1);
  EXPECT_THAT(
      [&] {
        make_local_store(two_tables_and_a_matrix({}, int64_t{1} << 44), DType::kFloat32, {}, team);
      },
      refuses("this machine has"));
}

TEST(DistinctIds, AgreesWithASearch) {
  Random random(1);
  DistinctIds distinct;
  for (int round = 0; round < 200; ++round) {
    std::vector<uint64_t> ids(1 + random.below(300));
    for (uint64_t& id : ids) id = random.below(1 + round) << (round % 60);
    std::vector<int32_t> index(ids.size());
    distinct.reset(std::ssize(ids));
    distinct.add(ids, round % 2 == 0 ? std::optional<uint64_t>(0) : std::nullopt, index.data());
    std::vector<uint64_t> expected;
    for (size_t i = 0; i < ids.size(); ++i) {
      const bool is_padding = round % 2 == 0 && ids[i] == 0;
      if (!is_padding && std::ranges::count(expected, ids[i]) == 0) expected.push_back(ids[i]);
      ASSERT_EQ(index[i], is_padding ? -1 : std::ranges::find(expected, ids[i]) - expected.begin());
    }
    ASSERT_THAT(distinct.ids(), testing::ElementsAreArray(expected));
  }
}

}  // namespace
}  // namespace scull::test
