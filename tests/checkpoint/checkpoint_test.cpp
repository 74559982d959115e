#include <nlohmann/json.hpp>

#include "scull/base/hash.h"
#include "scull/checkpoint/run_folder.h"
#include "scull/checkpoint/saved_model.h"
#include "scull/checkpoint/snapshot_folder.h"
#include "scull/engine/train.h"
#include "support/captured_log.h"
#include "support/expect.h"
#include "support/hashed_tables.h"
#include "support/jobs.h"

namespace scull::test {
namespace {

using testing::ElementsAre;

/// Two epochs of three steps, with a save after every second step, each of which prunes.
struct SmallRun {
  MemoryFileSystem files;
  Job job = small_job(
      files, "fm",
      {"runner.epochs=2", "runner.checkpoint_every_steps=2", "runner.keep_checkpoints=1"});

  TrainReport go(const TrainOptions& options = {}) {
    Context context(files, job.runtime);
    return train(context, job.train.value_or(TrainJob()), options);
  }

  SavedModel newest() { return {files, find_saved_model(files, "out")}; }

  /// Loads every checkpoint that there is, and returns the newest one's step.
  int64_t saved_steps() {
    int64_t steps = 0;
    for (const CheckpointId& id : list_checkpoints(files, "out")) {
      const SavedModel saved(files, "out/" + id.name());
      saved.verify();
      steps = saved.manifest().progress.steps;
    }
    return steps;
  }
};

enum class Fault : uint8_t { kOneFailure, kKill, kPowerCut, kPowerCutAfterEntriesWereWritten };

class Faults : public testing::TestWithParam<Fault> {
  CapturedLog quiet_;
};

TEST_P(Faults, AtEveryFileOperationLeaveACheckpointThatResumesToTheSameBits) {
  SmallRun undisturbed;
  const Report expected = undisturbed.go();
  undisturbed.files.cut_power(true);
  const std::string final_state = undisturbed.files.read_all("out/1/manifest.json");

  int64_t most_saved = 0;
  int64_t operation = 0;
  for (;; ++operation) {
    SCOPED_TRACE(operation);
    SmallRun run;
    run.files.fail_change(operation, GetParam() != Fault::kOneFailure);
    bool has_thrown = false;
    try {
      run.go();
    } catch (const TransientError&) {
      has_thrown = true;
    }
    ASSERT_EQ(run.files.heal(), has_thrown);
    if (!has_thrown) break;
    if (GetParam() >= Fault::kPowerCut) run.files.cut_power(GetParam() == Fault::kPowerCut);

    // A later fault never leaves less than an earlier one did.
    const int64_t saved = run.saved_steps();
    ASSERT_GE(saved, most_saved);
    most_saved = saved;

    EXPECT_EQ(run.go().metrics, expected.metrics);
    ASSERT_EQ(run.files.read_all("out/1/manifest.json"), final_state);
    ASSERT_THAT(run.files.list("out"), ElementsAre(".scull-finished", ".scull-lock", "1",
                                                   "events.out.tfevents.scull", "report.html"));
  }
  EXPECT_EQ(most_saved, 6);
  EXPECT_GT(operation, 150);
}

INSTANTIATE_TEST_SUITE_P(All, Faults,
                         testing::Values(Fault::kOneFailure, Fault::kKill, Fault::kPowerCut,
                                         Fault::kPowerCutAfterEntriesWereWritten));

TEST(SavedModel, NamesTheFileOfAnyFlippedOrMissingByte) {
  SmallRun run;
  run.go();
  for (const std::string& name : run.files.list("out/1")) {
    const std::string path = "out/1/" + name;
    const std::string good = run.files.read_all(path);
    const auto verify_as = [&](const std::string& bytes) {
      run.files.write_all(path, bytes);
      return [&] { run.newest().verify(); };
    };
    for (size_t at = 0; at < good.size(); at += at < 40 || at + 60 > good.size() ? 1 : 7) {
      std::string flipped = good;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
      ASSERT_THAT(verify_as(flipped), refuses(path)) << at;
      ASSERT_THAT(verify_as(std::string(good).erase(at, 1)), refuses(path)) << at;
    }
    EXPECT_THAT(verify_as(good + ' '), refuses(path));
    EXPECT_THAT(verify_as(""), refuses(path));
    EXPECT_NO_THROW(verify_as(good)());
  }
}

TEST(SavedModel, RefusesASealedManifestThatMakesNoSense) {
  SmallRun run;
  run.go();
  const nlohmann::json good = nlohmann::json::parse(run.files.read_all("out/1/manifest.json"));
  const std::vector<std::tuple<std::string, nlohmann::json, std::string>> edits{
      {"/format_version", kFormatVersion + 1, "later Scull"},
      {"/model/graph/nodes/5/op", "teleport", "'teleport'"},
      {"/model/graph/nodes/5/version", 9, "later Scull"},
      {"/model/graph/outputs/score", 9999, "before it is defined"},
      {"/model/schema/fields/1/id_count", 21, "smaller than"},
      {"/model/schema/slots/1/offset", 1, "do not fit"},
      {"/probe/columns/1/0", 20, "probe rows"},
      {"/progress", "far", "cannot be used"}};
  for (const auto& [pointer, value, message] : edits) {
    nlohmann::json edited = good;
    edited.erase("checksum");
    edited[nlohmann::json::json_pointer(pointer)] = value;
    std::string body = edited.dump();
    body.pop_back();
    run.files.write_all("out/1/manifest.json",
                        fmt::format("{},\n \"checksum\": \"{}\"\n}}\n", body, Checksum::of(body)));
    EXPECT_THAT([&] { run.newest(); }, refuses("out/1/manifest.json", message));
  }
}

TEST(RunFolder, HasOneWriterAtATime) {
  SmallRun run;
  {
    const RunFolder first(run.files, "out");
    EXPECT_THROW(run.go(), TransientError);
  }
  EXPECT_EQ(run.go().rows, 100);
}

TEST(RunFolder, OrdersCheckpointsByEpochAndStep) {
  MemoryFileSystem files;
  for (const char* name :
       {"10", "9", "epoch-10-step-95", "epoch-10-step-100", "07", "-1", "notes", "1-2"}) {
    files.put(fmt::format("out/{}/manifest.json", name), "");
  }
  std::vector<std::string> names;
  for (const CheckpointId& id : list_checkpoints(files, "out")) names.push_back(id.name());
  EXPECT_THAT(names, ElementsAre("9", "epoch-10-step-95", "epoch-10-step-100", "10"));
}

TEST(RunFolder, PrunesOnlyWhatScullWrote) {
  SmallRun run;
  run.go();
  for (const char* path : {"out/0/manifest.json", "out/epoch-0-step-1/manifest.json"})
    run.files.put(path, "{}");
  run.go();
  EXPECT_THAT(run.files.list("out"),
              ElementsAre(".scull-finished", ".scull-lock", "0", "1", "epoch-0-step-1",
                          "events.out.tfevents.scull", "report.html"));
}

TEST(SnapshotFolder, LeavesNoPartOfAModelThatItCouldNotWrite) {
  ThreadTeam team(1);
  const auto store = make_local_store(hashed_tables({}, {}), DType::kFloat64, Optimizer(), team);
  MemoryFileSystem files;
  SnapshotFolder folder(files, "steps", SnapshotFolder::Kind::kSteps);
  files.fail_change(2, /*for_good=*/false);
  EXPECT_THROW(folder.publish("epoch_0_batch_0", Manifest(), *store), TransientError);
  EXPECT_THAT(files.list("steps"), ElementsAre(".scull-steps-lock"));
}

TEST(SavedModel, StaysReadableWhenItsRunRemovesIt) {
  SmallRun run;
  run.go();
  const SavedModel saved = open_saved_model(run.files, "out");
  for (const std::string& name : run.files.list("out/1")) run.files.remove("out/1/" + name);
  EXPECT_NO_THROW(saved.verify());
}

TEST(Train, SavesWorkThatTookTimeBeforeABadRowEndsIt) {
  for (const double worth_saving : {0.0, 1e9}) {
    SmallRun run;
    run.files.put("data", small_rows(50) + "oops\n");
    run.job = small_job(run.files, "fm");
    EXPECT_THAT([&] { run.go({.seconds_worth_saving = worth_saving}); }, refuses("data:51"));
    EXPECT_EQ(run.saved_steps(), worth_saving == 0 ? 2 : 0);
    run.job = small_job(run.files, "fm", {"runner.max_bad_rows=1"});
    EXPECT_EQ(run.go().rows, worth_saving == 0 ? 10 : 50);
  }
}

TEST(Train, SaysThatFreshDoesNotResume) {
  const std::atomic<bool> stop = true;
  EXPECT_THAT([&] { SmallRun().go({true, &stop}); },
              testing::ThrowsMessage<TransientError>(testing::HasSubstr("without --fresh")));
}

TEST(Train, StopsOnRequestAndLosesNoStep) {
  SmallRun undisturbed;
  undisturbed.go();
  SmallRun run;
  const std::atomic<bool> stop = true;
  for (int step = 1; step <= 6; ++step) {
    EXPECT_THROW(run.go({.stop = &stop}), TransientError);
    EXPECT_EQ(run.saved_steps(), step);
  }
  EXPECT_EQ(run.go().rows, 0);
  EXPECT_EQ(run.newest().digest(), undisturbed.newest().digest());
}

}  // namespace
}  // namespace scull::test
