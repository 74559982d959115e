#include <csignal>
#include <nlohmann/json.hpp>

#include "scull/base/interruption.h"
#include "scull/data/loader.h"
#include "scull/data/memory_tables.h"
#include "scull/data/readers/block_builder.h"
#include "scull/data/readers/packed_samples.h"
#include "scull/data/readers/reader_source.h"
#include "scull/data/readers/user_reader.h"
#include "scull/data/readers/wire_format.h"
#include "scull/data/sequence_schemas.h"
#include "scull/process/scratch_folder.h"
#include "support/expect.h"
#include "support/memory_file_system.h"

namespace scull::test {
namespace {

using Mode = LoaderChoice::Mode;
using Protocol = UserReader::Protocol;

constexpr std::string_view kDataset = R"(
import os
class RecDataset:
    def __init__(self, files, config):
        self.files = files
    def __iter__(self):
        for file in self.files:
            assert os.path.basename(file) == "part.txt"
            with open(os.path.dirname(__file__) + "/copy", "w") as note:
                note.write(file)
            for line in open(file):
                yield [[0], [int(line.split()[3])], [0.5]]
)";

/// The data is in a file system that other processes cannot see.
class UserReaders : public testing::Test {
 protected:
  UserReaders() {
    files.put("remote/a/part.txt", "1 0 1 7 1 0.5\n1 0 1 8 1 0.5\n");
    files.put("remote/b/part.txt", "1 0 1 9 1 0.5\n");
    options.files = walk_data_files(files, "remote");
  }

  void use(Protocol protocol, std::string_view code, std::optional<bool> may_be_split = {}) {
    auto reader = std::make_shared<UserReader>();
    reader->protocol = protocol;
    reader->may_be_split = may_be_split;
    if (protocol == Protocol::kCommand) {
      reader->command = code;
    } else {
      reader->script = join_path(folder.path(), "reader.py");
      reader->config_folder = folder.path();
      local_file_system().write_all(reader->script, code);
    }
    options.reader.user = std::move(reader);
  }

  std::vector<uint64_t> ids() {
    ThreadTeam team(1);
    Loader loader(files, team, options);
    Batch batch = loader.make_batch();
    loader.next(batch);
    return {batch.columns[1].ids.begin(), batch.columns[1].ids.begin() + batch.rows};
  }

  ScratchFolder folder;
  MemoryFileSystem files;
  LoaderOptions options{
      .schema = criteo_slot_schema(1, 100, 1),
      .reader = {.format = std::string(kUserReaderFormat), .loader = {Mode::kProcess, 2}}};
};

TEST_F(UserReaders, FeedsRemoteFilesToACommand) {
  use(Protocol::kCommand, "cat");
  EXPECT_THAT(ids(), testing::ElementsAre(7, 8, 9));
}

TEST_F(UserReaders, CopiesRemoteFilesForADatasetAndRemovesThem) {
  for (const std::optional<bool> may_be_split : {std::optional<bool>(), std::optional(false)}) {
    use(Protocol::kDataset, kDataset, may_be_split);
    options.reader.loader.workers = 1;
    EXPECT_THAT(ids(), testing::ElementsAre(7, 8, 9));
    const std::string copy = local_file_system().read_all(join_path(folder.path(), "copy"));
    EXPECT_TRUE(local_file_system().info(copy));
    options.reader.user.reset();
    EXPECT_FALSE(local_file_system().info(copy));
  }
}

TEST_F(UserReaders, KeepsTheNamedItemBehindACountOfShows) {
  options.schema = labelled_schema();
  add_list(options.schema, "words", 100);
  options.schema.slots.back().zero_is_padding = true;
  options.keep = {"label", "words"};
  use(Protocol::kCommand, "cat");
  BlockBuilder builder(options, nullptr);
  WireParser().parse("1 1 1 0 1 7\n", builder);
  EXPECT_THAT(builder.take().rows.kept, testing::ElementsAre("0", "7"));
}

TEST_F(UserReaders, RefusesATableInMemory) {
  const MemoryTable table([](ArrowArrayStream*) {}, "");
  options.files = {{table.path(), {}}};
  use(Protocol::kCommand, "cat");
  EXPECT_THAT([&] { ids(); }, refuses("reads files", "a table in memory"));
}

TEST_F(UserReaders, CanBeInterruptedWhileAReaderHangs) {
  const std::string started = join_path(folder.path(), "started");
  for (const Protocol protocol : {Protocol::kCommand, Protocol::kDataset}) {
    for (const Mode mode : {Mode::kInline, Mode::kProcess}) {
      const std::string command = fmt::format("touch '{}'; sleep 600", started);
      use(protocol,
          protocol == Protocol::kCommand ? command
                                         : fmt::format("import os; os.system(\"{}\")", command),
          false);
      options.reader.loader = {mode, 1};
      const auto interruption = std::make_shared<Interruption>();
      std::thread reading([&] {
        adopt_interruption(interruption);
        EXPECT_THROW(ids(), Interrupted);
      });
      for (int look = 0; look < 6000 && !local_file_system().info(started); ++look) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
      interruption->urgency = Interruption::Urgency::kAtOnce;
      reading.join();
      local_file_system().remove(started);
    }
  }
}

TEST(ScratchFolder, GoesWhenItsProcessIsKilled) {
  GTEST_FLAG_SET(death_test_style, "fast");
  const ScratchFolder notes;
  const std::string note = join_path(notes.path(), "path");
  const auto die = [&] {
    const ScratchFolder folder;
    local_file_system().write_all(join_path(folder.path(), "file"), "x");
    local_file_system().write_all(note, folder.path());
    (void)raise(SIGKILL);
  };
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  const std::string path = local_file_system().read_all(note);
  for (int look = 0; look < 6000 && local_file_system().info(path); ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_FALSE(local_file_system().info(path));
}

TEST(PackedSamples, AreNeverReadPastTheirEnd) {
  struct Counter final : SampleSink {
    void name_items(std::span<const std::string> /*names*/) override {}
    void add(std::span<const Item> sample) override { values += sample[0].count; }
    void reject(std::string /*reason*/) override {}
    size_t values = 0;
  };
  const std::array<int64_t, 5> words{1, 2, 7, 8, 9};
  const auto values_in = [&](int samples, std::vector<int64_t> form) {
    nlohmann::json run{{"samples", samples}, {"items", form}};
    run["names"] = nlohmann::json::array();
    Counter counter;
    unpack_samples(nlohmann::json::array({run}),
                   {reinterpret_cast<const char*>(words.data()), sizeof words}, counter);
    return counter.values;
  };
  EXPECT_EQ(values_in(2, {'q', -1, 24}), 3);
  EXPECT_THROW(values_in(2, {'q', -1, 16}), Error);
  EXPECT_THROW(values_in(2, {'q', -1, 32}), Error);
  EXPECT_THROW(values_in(3, {'q', 2, 40}), Error);
  EXPECT_THROW(values_in(1, {'q', 1, -1}), Error);
  EXPECT_THROW(values_in(1, {'?', 1, 8}), Error);
}

TEST(WorkersWorthRunning, KeepUpWithTheStepOrFillTheCores) {
  EXPECT_EQ(workers_worth_running(0.1, 1, 2, 2), 1);
  EXPECT_EQ(workers_worth_running(1, 1, 1, 2), 1);
  EXPECT_EQ(workers_worth_running(3, 1, 1, 2), 2);
  EXPECT_EQ(workers_worth_running(5, 1, 8, 64), 5);
  EXPECT_EQ(workers_worth_running(1, 0, 1, 4), 4);
  EXPECT_EQ(workers_worth_running(0, 0, 1, 4), 1);
}

}  // namespace
}  // namespace scull::test
