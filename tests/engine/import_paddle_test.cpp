#include "scull/engine/import_paddle.h"

#include "fuzz/paddle_files.h"
#include "support/captured_log.h"
#include "support/expect.h"
#include "support/jobs.h"

namespace scull::test {
namespace {

using testing::ElementsAre;

struct SmallImport {
  MemoryFileSystem files;

  SmallImport() {
    files.put(
        "config.yaml",
        "{model: logistic_regression, hyper_parameters: {sparse_feature_number: 2}, runner: {}}");
    files.put("theirs/embedding_0.w_0", tensor_record({3, 1}, {1, 2, 3}));
    files.put("theirs/create_parameter_0.w_0", tensor_record({1}, {4}));
  }

  void go() {
    JobRequest request{"config.yaml"};
    request.wants_blueprint = true;
    const Job job = load_job(files, request);
    Context context(files, job.runtime);
    import_paddle(context, job.blueprint.value_or(Blueprint()), "theirs", "model");
  }

  std::string digest() {
    const SavedModel saved(files, "model");
    saved.verify();
    return saved.digest();
  }
};

TEST(ImportPaddle, AFaultAtAnyFileOperationLeavesAWholeModelOrNone) {
  const CapturedLog quiet;
  SmallImport undisturbed;
  undisturbed.go();
  undisturbed.files.cut_power(true);
  const std::string expected = undisturbed.digest();

  for (const std::string_view fault : {"error", "kill", "power cut"}) {
    int64_t operation = 0;
    for (;; ++operation) {
      SCOPED_TRACE(fmt::format("{} at {}", fault, operation));
      SmallImport run;
      run.files.fail_change(operation, fault != "error");
      bool has_thrown = false;
      try {
        run.go();
      } catch (const TransientError&) {
        has_thrown = true;
      }
      if (!run.files.heal()) break;
      if (fault == "power cut") run.files.cut_power(false);
      if (!run.files.info("model")) {
        EXPECT_TRUE(has_thrown);
        run.go();
        EXPECT_THAT(run.files.list(""), ElementsAre("config.yaml", "model", "theirs"));
      }
      EXPECT_EQ(run.digest(), expected);
    }
    EXPECT_GT(operation, 10);
  }
}

TEST(ImportPaddle, TwoImportsNeverShareAFolder) {
  SmallImport run;
  run.files.make_folder(".model.scull-import");
  const auto lock = run.files.try_lock(".model.scull-import/lock");
  EXPECT_THROW(run.go(), TransientError);
  EXPECT_FALSE(run.files.info("model"));
}

}  // namespace
}  // namespace scull::test
