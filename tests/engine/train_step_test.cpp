#include "scull/engine/train_step.h"

#include <gtest/gtest.h>
#include <link.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "scull/base/buffer.h"
#include "scull/data/synthetic.h"
#include "scull/engine/fit.h"
#include "scull/engine/scorer.h"
#include "scull/engine/training_rows.h"
#include "scull/models/list_widths.h"
#include "support/jobs.h"

namespace {

/// Those that oneDNN makes within a product are not Scull's to avoid, and do not count.
std::atomic<int64_t> allocations;

[[maybe_unused]] bool is_in_onednn(const void* code) {
  static const auto kLibrary = [] {
    std::pair<uintptr_t, uintptr_t> range;
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* found) {
          if (std::strstr(info->dlpi_name, "libdnnl") == nullptr) return 0;
          auto& [begin, end] = *static_cast<decltype(range)*>(found);
          begin = info->dlpi_addr;
          for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
            end = std::max(end, begin + segment.p_vaddr + segment.p_memsz);
          }
          return 1;
        },
        &range);
    return range;
  }();
  const auto address = reinterpret_cast<uintptr_t>(code);
  return address >= kLibrary.first && address < kLibrary.second;
}

}  // namespace

// Counts for the whole test program. A sanitizer brings these functions itself.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
[[gnu::noinline]] void* operator new(size_t bytes) {
  if (!is_in_onednn(__builtin_return_address(0))) ++allocations;
  if (void* memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
#endif

// A `Buffer` comes from calloc, whose calls the linker sends here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*)
extern "C" void* __real_calloc(size_t count, size_t size);
extern "C" void* __wrap_calloc(size_t count, size_t size) {
  ++allocations;
  return __real_calloc(count, size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*)

namespace scull::test {
namespace {

TEST(Allocations, OfBuffersAreCounted) {
  const int64_t before = allocations;
  const Buffer buffer(1);
  EXPECT_GT(allocations, before);
}

class Models : public testing::TestWithParam<std::string> {
 protected:
  Models()
      : job(small_job(files, GetParam()).train.value_or(TrainJob())),
        context(files, {.threads = 2}) {
    store = make_local_store(job.model.graph, DType::kFloat32, job.optimizer, context.team);
    store->initialize(1);
    Loader loader(files, context.team, {find_data_files(files, "data"), job.model.schema});
    indexed.batch = loader.make_batch();
    loader.next(indexed.batch);
    indexed.index(job.model.schema, store->table_groups());
  }

  MemoryFileSystem files;
  TrainJob job;
  Context context;
  std::unique_ptr<LocalStore> store;
  IndexedBatch indexed;
};

TEST_P(Models, LearnAndAllocateNothingOnceWarm) {
  TrainStep step(context, job.model, *store, 64);
  const double first = step.run(indexed, 1).value_or(BatchResult()).loss_sum;
  const int64_t before = allocations;
  double last = 0;
  for (int number = 2; number < 100; ++number) {
    indexed.index(job.model.schema, store->table_groups());
    last = step.run(indexed, number).value_or(BatchResult{.loss_sum = first}).loss_sum;
  }
  EXPECT_EQ(allocations, before);
  EXPECT_LT(last, 0.9 * first);
}

TEST_P(Models, AllocateNothingWhileAveraging) {
  job.optimizer.average_window = 0.5;
  store = make_local_store(job.model.graph, DType::kFloat32, job.optimizer, context.team);
  store->initialize(1);
  TrainStep step(context, job.model, *store, 64);
  ASSERT_TRUE(step.run(indexed, 1).has_value());
  const int64_t before = allocations;
  for (int number = 2; number < 10; ++number) ASSERT_TRUE(step.run(indexed, number).has_value());
  EXPECT_EQ(allocations, before);
}

TEST_P(Models, ScoreARowAloneAsInABatch) {
  const std::vector<float> together = score_probe(context, job.model, *store, indexed.batch);
  for (const int64_t row : {0, 24, 49}) {
    Batch alone(job.model.schema);
    alone.append(indexed.batch, {row, row + 1});
    EXPECT_NEAR(score_probe(context, job.model, *store, alone)[0], together[row], 1e-6);
  }
}

TEST_P(Models, TrainOnABatchOfNothingButPadding) {
  std::ranges::fill(indexed.batch.columns[1].ids, 0);
  indexed.index(job.model.schema, store->table_groups());
  EXPECT_TRUE(TrainStep(context, job.model, *store, 64).run(indexed, 1).has_value());
}

TEST_P(Models, AllocateNothingWhileFullHashedTablesAdmitAndEvict) {
  for (Weight& weight : job.model.graph.weights()) {
    if (weight.kind != Weight::Kind::kTable) continue;
    weight.shape[0] = 1;
    weight.growth = Growth{.min_count = 2, .max_idle_steps = 16, .max_bytes = 80'000};
  }
  store = make_local_store(job.model.graph, DType::kFloat32, job.optimizer, context.team);
  store->initialize(1);
  TrainStep step(context, job.model, *store, 64);
  Random random(1);
  int64_t before = 0;
  for (int number = 1; number <= 200; ++number) {
    if (number == 150) before = allocations;
    for (uint64_t& id : indexed.batch.columns[1].ids) id = 50 * number + random.below(1000);
    indexed.index(job.model.schema, store->table_groups());
    ASSERT_TRUE(step.run(indexed, number).has_value());
  }
  EXPECT_EQ(allocations, before);
}

TEST(Lists, AllocateNothingOnceWarm) {
  MemoryFileSystem files;
  const TrainJob job =
      small_job(files, "dnn", {"hyper_parameters.form=1.8"}).train.value_or(TrainJob());
  const Model model = with_list_widths(job.model, {3, 1, 2});
  Context context(files, {.threads = 2});
  const auto store = make_local_store(model.graph, DType::kFloat32, job.optimizer, context.team);
  store->initialize(1);
  Loader loader(files, context.team, {find_data_files(files, "data"), model.schema});
  IndexedBatch indexed{.batch = loader.make_batch()};
  loader.next(indexed.batch);
  TrainStep step(context, model, *store, 64);
  int64_t before = 0;
  for (int number = 1; number < 10; ++number) {
    if (number == 2) before = allocations;
    indexed.index(model.schema, store->table_groups());
    ASSERT_TRUE(step.run(indexed, number).has_value());
  }
  EXPECT_EQ(allocations, before);
}

TEST(MatchingModels, LearnAndAllocateNothingOnceWarm) {
  const std::string tokens = "0:1 0:2 1:3 1:4 2:2 2:1\n";
  for (const auto& [name, form, line] : {std::tuple{"dssm", "2.x", std::string("1,0\t0,1\t1,1\n")},
                                         {"multiview-simnet", "2.x", tokens},
                                         {"multiview-simnet", "1.8", "0:1 1:2 2:1\n"}}) {
    MemoryFileSystem files;
    files.put("data", line + line);
    std::vector<std::string> keys{
        "trigram_d=2", "fc_acts=[tanh]", "sparse_feature_dim=5",     "margin=2", "query_len=2",
        "pos_len=2",   "neg_len=2",      std::string("form=") + form};
    for (std::string& key : keys) key.insert(0, "hyper_parameters.");
    const TrainJob job = small_job(files, name, keys).train.value_or(TrainJob());
    Context context(files, {.threads = 2});
    const auto store =
        make_local_store(job.model.graph, DType::kFloat32, job.optimizer, context.team);
    store->initialize(1);
    Feed feed(files, context.team,
              {find_data_files(files, "data"), job.model.schema, job.data.reader.applied_to({})},
              store->table_groups());
    const IndexedBatch& indexed = *feed.next();
    TrainStep step(context, job.model, *store, 64);
    const double first = step.run(indexed, 1).value_or(BatchResult()).loss_sum;
    const int64_t before = allocations;
    double last = first;
    for (int number = 2; number < 30; ++number) {
      last = step.run(indexed, number).value_or(BatchResult{.loss_sum = first}).loss_sum;
    }
    EXPECT_EQ(allocations, before) << name;
    EXPECT_LT(last, 0.9 * first) << name;
  }
}

TEST(TwoTower, AllocatesNothingOnceWarm) {
  MemoryFileSystem files;
  std::string log(synthetic_header("two-tower"));
  for (int row = 0; row < 50; ++row) synthesize_row("two-tower", 1, row, log);
  files.put("data", log);
  files.put("config.yaml", R"(model: two_tower
runner: {train_data_dir: data, model_save_path: out}
data:
  label: label
  features:
    - {name: attention_pref, type: sequence, pooling: convolution, table: attention}
    - {name: attention, type: sequence, pooling: attention}
hyper_parameters: {user_features: attention_pref, item_features: attention, loss: in_batch_softmax}
)");
  const TrainJob job = load_job(files, {"config.yaml"}).train.value_or(TrainJob());
  Context context(files, {.threads = 2});
  const Model model = fit_model(context, job);
  const auto store = make_local_store(model.graph, DType::kFloat32, job.optimizer, context.team);
  store->initialize(1);
  Loader loader(files, context.team, training_rows(files, job, model, 0));
  IndexedBatch indexed{.batch = loader.make_batch()};
  loader.next(indexed.batch);
  indexed.index(model.schema, store->table_groups());
  TrainStep step(context, model, *store, 64);
  step.set_item_counts(count_items(context, job, model));
  int64_t before = 0;
  for (int number = 1; number < 10; ++number) {
    if (number == 3) before = allocations;
    ASSERT_TRUE(step.run(indexed, number).has_value());
  }
  EXPECT_EQ(allocations, before);
}

INSTANTIATE_TEST_SUITE_P(All, Models,
                         testing::Values("autoint", "dcn", "dcn_v2", "deepfm", "dlrm", "dnn", "ffm",
                                         "finalmlp", "fm", "logistic_regression", "wide_deep",
                                         "xdeepfm"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace scull::test
