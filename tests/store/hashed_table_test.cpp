#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "scull/base/hash.h"
#include "scull/store/key_set.h"
#include "support/captured_log.h"
#include "support/expect.h"
#include "support/hashed_tables.h"

namespace scull::test {
namespace {

using testing::ElementsAre;

constexpr uint64_t kSeed = 7;

/// The rules of docs/tables.md with Adagrad, on ordered maps.
class PlainTable {
 public:
  struct Row {
    int64_t count = 0;
    int64_t last_step = 0;
    std::array<double, 1 + kWide> values{};
    std::array<double, 1 + kWide> squares{};
  };
  using Rows = std::map<uint64_t, Row>;

  PlainTable(const Growth& growth, const TableBudget& budget, const Optimizer& optimizer, double l2)
      : growth_(growth), budget_(budget), optimizer_(optimizer), l2_(l2) {}

  void admit(const IdCounts& batch, int64_t step) {
    Rows due;
    Rows waiting;
    for (const auto& [id, occurrences] : batch) {
      Row& row = (rows.contains(id) ? rows : candidates.contains(id) ? candidates : waiting)[id];
      row.count += occurrences;
      row.last_step = step;
      if (rows.contains(id) || row.count < growth_.min_count) continue;
      due[id] = with_first_values(id, row);
      waiting.erase(id);
    }
    if (const int64_t idle = growth_.max_idle_steps;
        idle > 0 && step % std::max<int64_t>(idle / 8, 1) == 0) {
      std::erase_if(rows, [&](const auto& entry) { return step - entry.second.last_step >= idle; });
    }
    take_in(due, rows, budget_.most_rows, step);
    std::erase_if(candidates, [&](const auto& entry) { return rows.contains(entry.first); });
    take_in(waiting, candidates, budget_.most_candidates, step);
  }

  void push(const IdCounts& batch, int64_t step) {
    std::map<Row*, std::array<double, 1 + kWide>> gradients;
    if (l2_ > 0) {
      gradients[&unseen];
      for (auto& entry : rows) gradients[&entry.second];
    }
    for (const auto& entry : batch) {
      for (int column = 0; column <= kWide; ++column) {
        gradients[&row_of(entry.first)][column] += gradient_of(entry.first, step, column);
      }
    }
    double squares = 0;
    for (const auto& entry : gradients) {
      for (const double g : entry.second) squares += g * g;
    }
    const double scale = std::min(1.0, optimizer_.clip_norm / std::sqrt(squares));
    for (const auto& [row, gradient] : gradients) {
      for (int column = 0; column <= kWide; ++column) {
        const double g = scale * gradient[column] + l2_ * row->values[column];
        row->values[column] -= optimizer_.learning_rate * g /
                               (std::sqrt(row->squares[column] += g * g) + optimizer_.epsilon);
      }
    }
  }

  Row& row_of(uint64_t id) { return rows.contains(id) ? rows[id] : unseen; }

  Rows rows;
  Rows candidates;
  Row unseen;

 private:
  static Row with_first_values(uint64_t id, Row row) {
    row.values[0] = 2 * Random(kSeed).fork(xxh3("narrow")).fork(id).uniform() - 1;
    Random wide = Random(kSeed).fork(xxh3("wide")).fork(id);
    for (int column = 1; column <= kWide; ++column) row.values[column] = 2 * wide.uniform() - 1;
    return row;
  }

  static std::vector<uint64_t> lowest_first(const Rows& from, int64_t step) {
    std::vector<uint64_t> ids;
    for (const auto& entry : from) ids.push_back(entry.first);
    std::ranges::stable_sort(ids, {}, [&](uint64_t id) {
      return static_cast<double>(from.at(id).count) /
             static_cast<double>(1 + step - from.at(id).last_step);
    });
    return ids;
  }

  static void take_in(const Rows& newcomers, Rows& to, int64_t most, int64_t step) {
    if (const int64_t shortage = std::ssize(to) + std::ssize(newcomers) - most; shortage > 0) {
      int64_t left = std::max(shortage, most / 16);
      for (const uint64_t id : lowest_first(to, step)) {
        if (to[id].last_step < step && left-- > 0) to.erase(id);
      }
    }
    std::vector<uint64_t> order = lowest_first(newcomers, step);
    for (; !order.empty() && std::ssize(to) < most; order.pop_back()) {
      to[order.back()] = newcomers.at(order.back());
    }
  }

  Growth growth_;
  TableBudget budget_;
  Optimizer optimizer_;
  double l2_;
};

void expect_same_ids(const Store& store, const std::string& prefix, const PlainTable::Rows& rows,
                     int64_t step) {
  std::vector<uint64_t> keys;
  std::vector<int64_t> counts;
  std::vector<int64_t> ages;
  for (const auto& [id, row] : rows) {
    keys.push_back(id);
    counts.push_back(row.count);
    ages.push_back(step - row.last_step);
  }
  EXPECT_EQ(tensor_of<uint64_t>(store, prefix + "/keys"), keys);
  EXPECT_EQ(tensor_of<int64_t>(store, prefix + "/counts"), counts);
  EXPECT_EQ(tensor_of<int64_t>(store, prefix + "/ages"), ages);
}

void expect_wide_rows(const std::vector<double>& actual, PlainTable& plain,
                      const std::vector<uint64_t>& ids) {
  std::vector<double> expected;
  for (const uint64_t id : ids) {
    const auto& values = plain.row_of(id).values;
    expected.insert(expected.end(), values.begin() + 1, values.end());
  }
  EXPECT_THAT(actual, testing::Pointwise(testing::DoubleNear(1e-9), expected));
}

void compare_with_plain_table(const Growth& growth, double l2, ThreadTeam& team, Random& random) {
  constexpr uint64_t kNeverSeen = uint64_t{1} << 40;
  const Optimizer optimizer{
      .rule = Optimizer::Rule::kAdagrad, .learning_rate = 0.1, .clip_norm = 5};
  const auto store =
      make_local_store(hashed_tables(growth, {.l2 = l2}), DType::kFloat64, optimizer, team);
  store->initialize(kSeed);
  PlainTable plain(growth, store->budget(0), optimizer, l2);
  for (int64_t step = 1; step <= 100 && !testing::Test::HasFailure(); ++step) {
    SCOPED_TRACE(step);
    const IdCounts batch = random_ids(random, 40, 200);
    std::vector<uint64_t> ids;
    for (const auto& entry : batch) ids.push_back(entry.first);
    plain.admit(batch, step);
    expect_wide_rows(take_step(*store, batch, step), plain, ids);
    plain.push(batch, step);
    if (step % 35 == 0) {
      store->end_epoch();
      plain.candidates.clear();
    }
    for (uint64_t& id : ids) id ^= random.below(8);
    expect_wide_rows(pull_wide(*store, ids), plain, ids);

    expect_same_ids(*store, "narrow", plain.rows, step);
    if (growth.min_count > 1) expect_same_ids(*store, "narrow/candidates", plain.candidates, step);
    ids = tensor_of<uint64_t>(*store, "wide/keys");
    ids.push_back(kNeverSeen);
    expect_wide_rows(tensor_of<double>(*store, "wide"), plain, ids);
  }
}

TEST(HashedStore, AgreesWithAPlainTable) {
  CapturedLog logged;
  ThreadTeam team(1);
  Random random(1);
  for (const int64_t min_count : {1, 3}) {
    for (const int64_t idle : {0, 1, 17}) {
      for (const int64_t bytes : {0, 900, 8000}) {  // 900 cannot hold one batch.
        SCOPED_TRACE(fmt::format("min_count {}, idle {}, bytes {}", min_count, idle, bytes));
        compare_with_plain_table({min_count, idle, bytes}, 0, team, random);
        compare_with_plain_table({min_count, idle, bytes}, 0.1, team, random);
      }
    }
  }
  EXPECT_THAT(logged.take(), testing::HasSubstr("the memory_budget of the feature 'item' holds"));
}

TEST(HashedStore, DependsNeitherOnThreadsNorOnTheOrderOfIds) {
  for (const Penalty penalty : {Penalty{}, Penalty{.l2 = 0.1}}) {
    const auto trained = [&](int threads, bool backwards) {
      ThreadTeam team(threads);
      const auto store = make_local_store(hashed_tables({2, 20, 20000}, penalty), DType::kFloat64,
                                          Optimizer(), team);
      store->initialize(kSeed);
      Random random(1);
      for (int step = 1; step <= 60; ++step) {
        take_step(*store, random_ids(random, 100, 400), step, backwards);
      }
      return bits_of(*store);
    };
    EXPECT_EQ(trained(1, false), trained(3, true));
  }
}

TEST(HashedStore, KeepsIdsApartThatFloatsWouldNot) {
  ThreadTeam team(1);
  const auto store = make_local_store(hashed_tables({}), DType::kFloat64, Optimizer(), team);
  store->initialize(kSeed);
  const std::vector<uint64_t> ids{0,          1 << 24,          (1 << 24) + 1,  1ULL << 32,
                                  1ULL << 53, (1ULL << 53) + 1, UINT64_MAX - 1, UINT64_MAX};
  IdCounts batch;
  for (const uint64_t id : ids) batch[id] = 1;
  std::vector<double> values = take_step(*store, batch, 1, /*backwards=*/true);
  EXPECT_EQ(tensor_of<uint64_t>(*store, "wide/keys"), ids);
  std::ranges::sort(values);
  EXPECT_EQ(std::ranges::adjacent_find(values), values.end());
  EXPECT_THAT(pull_wide(*store, {5}), ElementsAre(0, 0, 0));
}

IdCounts consecutive_ids(uint64_t first, int count) {
  IdCounts batch;
  for (int i = 0; i < count; ++i) batch.emplace_hint(batch.end(), first + i, 1);
  return batch;
}

TEST(HashedStore, KeepsItsRowsWhileItGrowsPastManyPages) {
  constexpr int kIds = 10000;
  for (const bool lazy : {true, false}) {
    ThreadTeam team(2);
    const Optimizer still{.rule = Optimizer::Rule::kAdagrad, .learning_rate = 0, .lazy = lazy};
    const auto store = make_local_store(hashed_tables({}), DType::kFloat64, still, team);
    store->initialize(kSeed);
    std::vector<double> values;
    std::vector<double> squares;
    for (int64_t step = 1; step <= 20; ++step) {
      const IdCounts batch = consecutive_ids(step * kIds, kIds);
      std::ranges::copy(take_step(*store, batch, step), std::back_inserter(values));
      for (const auto& id : batch) squares.push_back(std::pow(gradient_of(id.first, step, 0), 2));
    }
    values.resize(values.size() + kWide);
    squares.push_back(0);
    EXPECT_TRUE(tensor_of<double>(*store, "wide") == values);
    EXPECT_TRUE(tensor_of<double>(*store, "narrow/squares") == squares);
  }
}

TEST(HashedStore, NamesTheBudgetWhenMemoryRunsOut) {
  ThreadTeam team(2);
  const auto grow = [&](int64_t budget) {
    const auto store = make_local_store(hashed_tables({.max_bytes = budget}), DType::kFloat64,
                                        Optimizer(), team, /*memory_bytes=*/100'000);
    store->initialize(kSeed);
    for (int64_t step = 1; step <= 20; ++step) {
      take_step(*store, consecutive_ids(100 * step, 100), step);
    }
  };
  EXPECT_THAT([&] { grow(0); }, refuses("out of memory", "the feature 'item'", "memory_budget"));
  EXPECT_NO_THROW(grow(90'000));  // What the store counts as used stays within the budget.
  EXPECT_THAT([&] { grow(200); }, refuses("memory_budget of the feature 'item' is 200 bytes"));
}

TEST(TableBudget, IsSharedByTheGroupsOfOneFeature) {
  Graph graph = hashed_tables({.max_bytes = 100'000});
  const auto budget = [&] {
    const std::vector<TableGroup> groups = group_tables(graph);
    return table_budget(groups, groups.back(), DType::kFloat32, Optimizer());
  };
  constexpr int64_t kValueBytes = (1 + kWide) * 3 * 4;
  EXPECT_EQ(budget().row_bytes, kValueBytes + KeySet::kBytesPerKey);
  graph.weights()[0].penalty.l2 = 1;
  EXPECT_EQ(budget().row_bytes, kValueBytes + 2 * KeySet::kBytesPerKey);
  graph.weights()[1].penalty.l2 = 1;
  ops::lookup("narrow", ops::input(graph, "ids:history", {{batch_dim(), 5}, Element::kId}));
  EXPECT_EQ(budget().row_bytes, kValueBytes + 2 * KeySet::kBytesPerKey);
  EXPECT_EQ(budget().most_rows, 100'000 / budget().row_bytes - 1);
}

TEST(KeySet, FindsWhatAMapFindsAmongCollidingHashes) {
  constexpr int64_t kKeys = 300'000;  // About ten pairs of them share their 32 bits of hash.
  Random random(1);
  std::vector<uint64_t> keys(kKeys);
  for (uint64_t& key : keys) key = random.next();
  KeySet set;
  set.reserve(kKeys);
  for (const uint64_t key : keys) set.insert(key, 1);
  std::vector<uint64_t> numbers(kKeys);
  std::vector<uint64_t> expected(kKeys);
  std::iota(expected.begin(), expected.end(), 1);
  set.find(keys, numbers.data());
  EXPECT_TRUE(numbers == expected);

  for (int64_t i = 0; i < kKeys; i += 2) set.erase(set.find(keys[i]));
  set.find(keys, numbers.data());
  for (int64_t i = 0; i < kKeys; ++i) {
    const auto number = static_cast<int64_t>(numbers[i]);
    ASSERT_TRUE(i % 2 == 0 ? number == 0 : number > 0 && set.key(number) == keys[i]) << i;
  }
}

}  // namespace
}  // namespace scull::test
