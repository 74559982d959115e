#include "scull/job/load.h"

#include "scull/base/hash.h"
#include "support/expect.h"
#include "support/jobs.h"

namespace scull::test {
namespace {

class Dialect2 : public testing::Test {
 protected:
  Dialect2() {
    files.put("deepfm/data", "click:1\n");
    files.put("deepfm/config.yaml",
              "runner: {train_data_dir: data, train_reader_path: criteo_reader}");
  }

  TrainJob load(const std::vector<std::string>& overrides = {}) {
    const auto row = [](const char* path, const char* content) {
      return fmt::format("models/rank/{}\t{}\tmaster\n", path, sha256_hex(content).substr(0, 16));
    };
    const StockFiles stock(
        "file\tdigest\treleases\n" + row("deepfm/net.py", "net\n") +
        row("dnn/net.py", "other net\n") + row("dnn/criteo_reader.py", "slots\n") +
        row("textcnn_pretrain/finetune_startup.py", "import paddlerec\n") +
        row("deepfm/benchmark_reader.py", "raw\n") + row("autoint/criteo_reader.py", "autoint\n"));
    return load_job(files, {"deepfm/config.yaml", overrides}, stock).train.value_or(TrainJob());
  }

  MemoryFileSystem files;
};

TEST_F(Dialect2, TakesTheModelFromTheFolderAndPathsFromTheConfig) {
  const TrainJob job = load();
  EXPECT_EQ(job.model.name, "deepfm");
  EXPECT_EQ(job.data.path, "deepfm/data");
  EXPECT_EQ(job.checkpoints.folder, "model_output");
  EXPECT_EQ(load({"model=fm"}).model.name, "fm");
  EXPECT_THAT([&] { load({"model=dinn"}); }, refuses("'dinn'", "xdeepfm"));
}

TEST_F(Dialect2, LooksForAnOverriddenPathInTheWorkingDirectoryToo) {
  files.put("here", "click:1\n");
  EXPECT_EQ(load({"runner.train_data_dir=here"}).data.path, "here");
  EXPECT_THAT([&] { load({"runner.train_data_dir=gone"}); },
              refuses("runner.train_data_dir", "deepfm/gone"));
}

TEST_F(Dialect2, StandsInOnlyForStockModelFiles) {
  files.put("deepfm/net.py", "net\r\n");
  EXPECT_EQ(load().model.name, "deepfm");
  for (const char* content : {"edited net\n", "other net\n"}) {
    files.put("deepfm/net.py", content);
    EXPECT_THAT([&] { load(); }, refuses("deepfm/net.py", "porting"));
    EXPECT_EQ(load({"model=deepfm"}).model.name, "deepfm");
  }
}

TEST_F(Dialect2, StandsInOnlyForTheStockFineTuningHook) {
  files.put("deepfm/start.py", "import paddlerec\n");
  EXPECT_FALSE(load({"runner.startup_class_path=start.py"}).startup_hook.has_value());
  files.put("deepfm/start.py", "import paddlerec  # Edited.\n");
  EXPECT_THAT([&] { load({"runner.startup_class_path=start.py"}); },
              refuses("deepfm/start.py", "scull.hooks.Startup"));
}

TEST_F(Dialect2, StandsInOnlyForStockReaders) {
  files.put("deepfm/criteo_reader.py", "slots\n");
  EXPECT_EQ(load().data.reader.format, "slot");
  files.put("deepfm/criteo_reader.py", "raw\n");
  EXPECT_EQ(load().data.reader.format, "criteo-raw");
  EXPECT_EQ(load().data.reader.hash, "python2");
  EXPECT_EQ(load({"data.hash=xxh32"}).data.reader.hash, "xxh32");
  files.put("deepfm/criteo_reader.py", "autoint\n");
  EXPECT_EQ(load().data.reader.format, "autoint");
  for (const char* content : {"my own\n", "other net\n"}) {
    files.put("deepfm/criteo_reader.py", content);
    EXPECT_EQ(load().data.reader.format, kUserReaderFormat);
    EXPECT_EQ(load({"data.format=criteo-slot"}).data.reader.format, "slot");
  }
}

TEST_F(Dialect2, RefusesWhatThisVersionLacks) {
  for (const char* assignment : {"runner.need_dump=1", "runner.need_prune=true"}) {
    EXPECT_THAT([&] { load({assignment}); }, refuses("this version of Scull")) << assignment;
  }
  EXPECT_NO_THROW(
      load({"runner.use_fleet=false", "runner.worker_num=1", "runner.pipe_command=''",
            "runner.use_gpu=true", "runner.early_stopping=false", "runner.fs_name=''"}));
}

TEST_F(Dialect2, RefusesToHashTheTableThatItemsAreDrawnFrom) {
  EXPECT_THAT([&] { load({"model=gru4rec", "runner.fleet_mode=pslib"}); },
              refuses("runner.fleet_mode", "gru4rec draws its items"));
  EXPECT_NO_THROW(load({"model=ncf", "runner.fleet_mode=pslib"}));
}

TEST_F(Dialect2, RefusesTwoNamesOfAKeyThatDisagree) {
  const std::string prefix = "hyper_parameters.optimizer.";
  EXPECT_EQ(load({prefix + "adam_lazy_mode=false"}).optimizer.lazy, false);
  EXPECT_THAT([&] { load({prefix + "adam_lazy_mode=false", prefix + "lazy_mode=true"}); },
              refuses("contradicts"));
}

TEST_F(Dialect2, CountsThreadNumOnlyWithADataset) {
  const auto threads = [&](const std::vector<std::string>& overrides) {
    return load_job(files, {"deepfm/config.yaml", overrides}).runtime.threads;
  };
  EXPECT_EQ(threads({"runner.thread_num=999"}), threads({}));
  EXPECT_EQ(threads({"runner.thread_num=7", "runner.reader_type=QueueDataset"}), 7);
  EXPECT_EQ(threads({"runner.thread_num=7", "runner.reader_type=QueueDataset", "runner.threads=3"}),
            3);
}

}  // namespace
}  // namespace scull::test
