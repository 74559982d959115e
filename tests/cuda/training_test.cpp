// Training on cards against the CPU, on whatever SCULL_CUDA_MODULE names.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "scull/engine/batch_queue.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/feed.h"
#include "scull/engine/train.h"
#include "support/expect.h"
#include "support/graph_runner.h"
#include "support/jobs.h"

namespace scull::test {
namespace {

// Some tens of steps compound the operators' errors.
constexpr double kTrainedTolerance = 1e-4;

using Rule = Optimizer::Rule;

GpuRequest on_cards(int count, std::optional<int64_t> table_bytes = std::nullopt) {
  GpuRequest request{.wish = GpuRequest::Wish::kRequired, .table_bytes = table_bytes};
  for (int card = 1; card < count; ++card) request.cards.push_back(card);
  return request;
}

bool has_cards(int count) {
  try {
    return gpu::Cards(on_cards(count).cards).size() == count;
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find("there is no GPU") == std::string_view::npos) throw;
    return false;
  }
}

Arrays tensors_of(const Store& store) {
  Arrays all;
  for (const StoredTensor& tensor : store.tensors()) {
    const int64_t count = product(Shape(tensor.shape.begin(), tensor.shape.end())).size;
    const auto read = [&]<typename T>(std::vector<T> values) {
      store.read(tensor.name, {0, tensor.shape[0]}, values.data());
      all[tensor.name].assign(values.begin(), values.end());
    };
    if (is_real(tensor.dtype)) {
      read(std::vector<float>(count));
    } else {
      read(std::vector<int64_t>(count));
    }
  }
  return all;
}

/// A learner, and passes in batches of 12. Of the usual 49 rows, the last is alone.
struct Pupil {
  Pupil(MemoryFileSystem& file_system, const TrainJob& wanted, GpuRequest gpu)
      : job(wanted),
        context(file_system, {.threads = 2, .gpu = std::move(gpu)}),
        learner(make_learner(context, job.model.graph, job.optimizer)) {
    learner->store().initialize(1);
    learner->compile(job.model, 12, 7);
  }

  /// Returns the scores, or nothing if a step is refused.
  std::vector<double> pass() {
    Feed feed(context.file_system, context.team,
              {.files = find_data_files(context.file_system, "data"),
               .schema = job.model.schema,
               .batch_size = 12},
              learner->indexed_groups());
    BatchQueue batches(job.model.schema, [&](IndexedBatch& next) { return feed.take(next); });
    std::vector<double> scores;
    while (batches.advance()) {
      learner->set_rate_factor(1 / (1 + 0.1 * static_cast<double>(steps)));
      const auto result = learner->run(batches.current(), steps + 1, batches.overlap());
      if (!result) return {};
      ++steps;
      scores.insert(scores.end(), result->scores.begin(), result->scores.end());
    }
    return scores;
  }

  /// The weights move to the store and back in between.
  Arrays outcome() {
    for (int round = 0; round < 2; ++round) pass();
    learner->store();
    pass();
    const std::vector<double> scores = pass();
    Arrays all = tensors_of(learner->store());
    all["scores"] = scores;
    return all;
  }

  const TrainJob& job;
  Context context;
  std::unique_ptr<Learner> learner;
  int64_t steps = 0;
};

class GpuTraining : public testing::Test {
 protected:
  void load(const std::string& model, const std::vector<std::string>& overrides = {}) {
    files_.put("data", small_rows(49));
    job_ = small_job(files_, model, overrides).train.value_or(TrainJob());
    job_.optimizer.epsilon = 1e-3;  // Or a gradient of mere rounding would move a weight in full.
  }

  Weight& weight(std::string_view name) {
    return *std::ranges::find(job_.model.graph.weights(), name, &Weight::name);
  }

  Arrays outcome(const GpuRequest& gpu) { return Pupil(files_, job_, gpu).outcome(); }

  void expect_as_on_cpu(const GpuRequest& gpu) {
    const Arrays expected = outcome({});
    ASSERT_FALSE(expected.at("scores").empty());
    expect_close(outcome(gpu), expected, kTrainedTolerance);
  }

  MemoryFileSystem files_;
  TrainJob job_;
};

TEST_F(GpuTraining, EveryRuleMatchesTheCpuWithClippingPenaltiesAndAveraging) {
  for (const Rule rule : {Rule::kSgd, Rule::kAdagrad, Rule::kAdam, Rule::kAdamW, Rule::kFtrl,
                          Rule::kD2Sum, Rule::kMomentum}) {
    for (const bool is_lazy : {true, false}) {
      SCOPED_TRACE(fmt::format("rule {}, lazy {}", static_cast<int>(rule), is_lazy));
      load("deepfm");
      job_.optimizer.rule = rule;
      job_.optimizer.lazy = is_lazy;
      job_.optimizer.clip_norm = 0.3;
      job_.optimizer.weight_decay = 0.1;
      job_.optimizer.average_window = 0.4;
      weight("mlp.0.weight").penalty = weight("ids.vectors").penalty = {.l1 = 1e-3, .l2 = 1e-2};
      expect_as_on_cpu(on_cards(1));
    }
  }
}

TEST_F(GpuTraining, TablesOnTheHostShareTheStep) {
  load("deepfm");
  job_.optimizer.clip_norm = 0.3;
  job_.optimizer.average_window = 0.4;
  weight("ids.linear").penalty.l2 = 0.01;  // Which makes it a group of its own.
  for (const int64_t table_bytes : {0, 2000}) {
    EXPECT_EQ(Pupil(files_, job_, on_cards(1, table_bytes)).learner->indexed_groups().size(),
              table_bytes == 0 ? 2 : 1);
    expect_as_on_cpu(on_cards(1, table_bytes));
  }
  weight("ids.vectors").shape[0] = 1;
  weight("ids.vectors").growth = Growth{.min_count = 3, .max_idle_steps = 3};
  expect_as_on_cpu(on_cards(1));
}

TEST_F(GpuTraining, DropoutBatchNormAndFrozenWeightsMatchTheCpu) {
  load("dlrm", {"hyper_parameters.dropout=0.2"});
  // Batch norm cancels most of a bias, and leaves it a gradient that is much rounding on any
  // device.
  for (const char* name : {"bottom.0.bias", "bottom.1.bias"}) weight(name).is_frozen = true;
  expect_as_on_cpu(on_cards(1));
  weight("ids.vectors").is_frozen = weight("top.0.weight").is_frozen = true;
  for (const int64_t table_bytes : {0, 1 << 20}) expect_as_on_cpu(on_cards(1, table_bytes));
}

TEST_F(GpuTraining, SeveralCardsTakeTheStepOfOne) {
  load("xdeepfm", {"hyper_parameters.dropout=0.2"});
  job_.optimizer.clip_norm = 0.3;
  job_.optimizer.average_window = 0.4;
  if (!has_cards(2)) GTEST_SKIP() << "there is one GPU";
  for (const int64_t table_bytes : {0, 1 << 20}) {
    expect_as_on_cpu(on_cards(has_cards(3) ? 3 : 2, table_bytes));
  }
}

TEST_F(GpuTraining, SeveralCardsAverageTheirRunningMeans) {
  load("dlrm");
  if (!has_cards(2)) GTEST_SKIP() << "there is one GPU";
  files_.put("data", small_rows(48));
  job_.optimizer.learning_rate = 0;
  // The first layer's input does not depend on how the batch is divided.
  const std::string mean = "bottom.0.norm.mean";
  expect_close({{mean, outcome(on_cards(2)).at(mean)}}, {{mean, outcome({}).at(mean)}},
               kTrainedTolerance);
}

TEST_F(GpuTraining, RunsRepeatBitForBit) {
  load("xdeepfm");
  EXPECT_EQ(outcome(on_cards(1)), outcome(on_cards(1)));
}

TEST_F(GpuTraining, AStepThatIsNotFiniteChangesNothing) {
  load("deepfm");
  job_.optimizer.average_window = 0.4;
  const std::string good = small_rows(49);
  const std::string bad =
      small_rows(11) + "click:1 1:1 2:2 3:3 dense_feature:3e38 dense_feature:3e38\n";
  for (const GpuRequest& gpu : {on_cards(1), on_cards(1, 0), on_cards(has_cards(2) ? 2 : 1)}) {
    Pupil pupil(files_, job_, gpu);
    files_.put("data", good);
    pupil.pass();
    const Arrays before = tensors_of(pupil.learner->store());
    files_.put("data", bad);
    EXPECT_TRUE(pupil.pass().empty());
    EXPECT_EQ(tensors_of(pupil.learner->store()), before);
  }
}

TEST_F(GpuTraining, AWarmStepIsOneLaunch) {
  load("xdeepfm");
  Pupil pupil(files_, job_, on_cards(1));
  void* module = dlopen(std::getenv("SCULL_CUDA_MODULE"), RTLD_NOW | RTLD_NOLOAD);
  const auto launches = reinterpret_cast<int64_t (*)()>(dlsym(module, "scull_host_form_launches"));
  if (launches == nullptr) GTEST_SKIP() << "only the host form counts launches";
  pupil.pass();
  const int64_t before = launches();
  pupil.pass();
  EXPECT_EQ(launches() - before, 5);
}

TEST_F(GpuTraining, XDeepFmLearnsThroughAWholeRun) {
  const auto metrics_on = [&](const std::string& device) {
    const Job job = small_job(files_, "xdeepfm",
                              {"runner.device=" + device, "runner.model_save_path=" + device,
                               "runner.epochs=12", "runner.report=false"});
    Context context(files_, job.runtime);
    EXPECT_EQ(context.cards != nullptr, device == "gpu");
    const TrainReport report = train(context, job.train.value_or(TrainJob()), {});
    std::vector<double> losses;
    losses.reserve(report.history.curve.size());
    for (const auto& point : report.history.curve) losses.push_back(point.loss);
    return Arrays{{"losses", losses}};
  };
  const Arrays trained = metrics_on("gpu");
  expect_close(trained, metrics_on("cpu"), kTrainedTolerance);
  EXPECT_LT(trained.at("losses").back(), 0.5 * trained.at("losses").front());
}

}  // namespace
}  // namespace scull::test
