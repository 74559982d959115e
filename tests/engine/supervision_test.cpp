#include "scull/checkpoint/run_folder.h"
#include "scull/engine/run_report/html.h"
#include "scull/engine/steering.h"
#include "scull/engine/train.h"
#include "support/captured_log.h"
#include "support/expect.h"
#include "support/jobs.h"

namespace scull::test {
namespace {

/// A finished run, and a job that replaces it by a warm start with everything turned on.
struct WarmRun {
  MemoryFileSystem files;
  Job job;

  WarmRun() {
    files.put("valid", small_rows(40, 2));
    std::vector<std::string> keys{"runner.valid_data_dir=valid",
                                  "runner.use_visual=true",
                                  "runner.epochs=1",
                                  "runner.threads=1",
                                  "runner.valid_metric=logloss",
                                  "hyper_parameters.optimizer.learning_rate=0.1"};
    job = small_job(files, "fm", keys);
    go();
    keys.insert(keys.end(), {"runner.epochs=4", "runner.warm_start=true", "runner.early_stopping=1",
                             "runner.keep_checkpoints=1", "runner.checkpoint_every_steps=6",
                             "hyper_parameters.optimizer.plateau_factor=0.5"});
    job = small_job(files, "fm", keys);
  }

  TrainReport go() {
    Context context(files, job.runtime);
    return train(context, job.train.value_or(TrainJob()));
  }

  /// Every file under the folder. Events hold the clock's time, so only their size counts.
  std::map<std::string, std::string> contents(const std::string& folder = "out") {
    std::map<std::string, std::string> all;
    for (const std::string& name : files.list(folder)) {
      const std::string path = join_path(folder, name);
      if (files.is_folder(path)) {
        all.merge(contents(path));
      } else {
        const std::string bytes = files.read_all(path);
        all[path] = name.starts_with("events") ? std::to_string(bytes.size()) : bytes;
      }
    }
    return all;
  }
};

TEST(WarmRun, EndsWithTheSameFilesAfterACrashAtAnyOperation) {
  const CapturedLog quiet;
  WarmRun undisturbed;
  EXPECT_TRUE(undisturbed.go().stopped_early);
  const std::map<std::string, std::string> expected = undisturbed.contents();
  EXPECT_TRUE(expected.contains("out/report.html"));
  EXPECT_TRUE(expected.contains("out/earlier-run-1/report.html"));

  int64_t operation = 0;
  for (bool has_crashed = true; has_crashed && !HasFailure(); ++operation) {
    WarmRun run;
    run.files.fail_change(operation, /*for_good=*/true);
    try {
      run.go();
      has_crashed = false;
    } catch (const TransientError&) {
      run.files.cut_power(/*drop_entries=*/false);
    }
    EXPECT_EQ(run.files.heal(), has_crashed);
    run.go();
    EXPECT_TRUE(run.contents() == expected) << operation;
  }
  EXPECT_GT(operation, 80);
}

TEST(Validation, ThatFailsLosesNoEpochThatTookTime) {
  MemoryFileSystem files;
  const auto go = [&] {
    const Job job =
        small_job(files, "fm", {"runner.valid_data_dir=valid", "runner.early_stopping=1"});
    Context context(files, job.runtime);
    return train(context, job.train.value_or(TrainJob()), {.seconds_worth_saving = 0});
  };
  files.put("valid", small_rows(40, 2) + "oops\n");
  EXPECT_THAT(go, refuses("valid:41"));
  files.put("valid", small_rows(40, 2));
  const TrainReport mended = go();
  EXPECT_EQ(mended.rows, 0);
  EXPECT_EQ(mended.model, "out/0");
}

TEST(RateFactor, DecaysAfterTheWarmUpAndNeverBelowTheFloor) {
  const RateSchedule schedule{.decay = RateSchedule::Decay::kStep,
                              .warmup_steps = 4,
                              .decay_steps = 2,
                              .decay_rate = 0.5,
                              .min_learning_rate = 0.4};
  std::vector<double> factors;
  for (int64_t step = 1; step <= 11; ++step) factors.push_back(rate_factor(schedule, 2, step, 1));
  EXPECT_THAT(factors, testing::ElementsAre(0.25, 0.5, 0.75, 1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2));
  EXPECT_EQ(rate_factor(schedule, 2, 7, 0.5), 0.25);
  EXPECT_EQ(rate_factor({}, 0, 7, 1), 1);
}

TEST(Html, KeepsAnyBytesAsText) {
  EXPECT_EQ(html::escape("<a b='c'>&\""), "&#60;a b=&#39;c&#39;&#62;&#38;&#34;");
  EXPECT_EQ(html::escape("é東😀"), "é東😀");
  EXPECT_EQ(html::escape("\xe6<\x1b\xc0\xbc"), "\uFFFD&#60;\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(html::count(-123456), "-123,456");
}

}  // namespace
}  // namespace scull::test
