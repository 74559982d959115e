#include <algorithm>

#include "data/reading.h"
#include "scull/base/interruption.h"
#include "scull/data/row_cache.h"
#include "scull/process/scratch_folder.h"
#include "support/expect.h"

namespace scull::test {
namespace {

using Rows = std::vector<std::string>;

constexpr int kRows = 30000;

/// Two CSV files of several blocks, with line breaks in quotes and a bad row. One row in four is
/// positive.
void fill(Reading& reading, int first_id = 0) {
  FeatureSet set{.label = {.column = "y", .time_column = "id"}};
  set.features = {{.name = "id", .column = "id", .vocabulary = "id"}};
  set.vocabularies = {{.name = "id"}};
  reading.options = {.schema = schema_of(set),
                     .reader = {"csv"},
                     .batch_size = 4100,
                     .max_bad_rows = 1,
                     .is_training_data = true};
  std::array<std::string, 2> texts{"A title\ny,id,note\n", "id,note,y\nbad\n"};
  for (int row = 0; row < kRows; ++row) {
    const int label = row % 4 == 0 ? 1 : 0;
    const char* note = "\"a note\nof two lines, and \"\"long\"\"\"";
    texts[0] += row < 20000 ? fmt::format("{},{},{}\n", label, first_id + row, note) : "";
    texts[1] += row < 20000 ? "" : fmt::format("{},{},{}\n", first_id + row, note, label);
  }
  reading.files.put("data/a", texts[0]);
  reading.files.put("data/b", texts[1]);
}

Rows sorted(Rows rows) {
  std::ranges::sort(rows);
  return rows;
}

void expect_resumes_anywhere(Reading& reading) {
  const Rows all = reading.all();
  ThreadTeam team(1);
  Loader loader(reading.files, team, reading.options);
  int64_t done = 0;
  for (Batch batch = loader.make_batch(); loader.next(batch);) {
    done += batch.rows;
    reading.options.start = loader.position();
    EXPECT_TRUE(reading.all() == Rows(all.begin() + done, all.end())) << done;
    EXPECT_EQ(reading.end.rows_rejected, 1);
  }
  reading.options.start = {};
}

TEST(Shuffle, PermutesWithinWindowsBySeedAlone) {
  Reading reading;
  fill(reading);
  const Rows in_order = reading.all();
  ASSERT_EQ(in_order.size(), kRows);
  reading.options.sampling = {.seed = 1, .shuffle_window = 7000};
  const Rows shuffled = reading.all();
  ASSERT_EQ(shuffled.size(), kRows);
  for (int begin = 0; begin < kRows; begin += 7000) {
    const auto window = [&](const Rows& rows) {
      return Rows(rows.begin() + begin, rows.begin() + std::min(begin + 7000, kRows));
    };
    EXPECT_TRUE(window(shuffled) != window(in_order));
    EXPECT_TRUE(sorted(window(shuffled)) == sorted(window(in_order)));
  }
  reading.threads = 3;
  reading.options.batch_size = 33;
  EXPECT_TRUE(reading.all() == shuffled);
  reading.options.sampling.seed = 2;
  EXPECT_TRUE(reading.all() != shuffled);
}

TEST(HoldOut, DividesTheRowsWhateverTheSeed) {
  Reading reading;
  fill(reading);
  const Rows all = reading.all();
  reading.options.hold_out = {.fraction = 0.2};
  reading.options.sampling = {.seed = 9, .shuffle_window = 5000};
  Rows both = reading.all();
  reading.options.hold_out.gives_held_out = true;
  reading.options.sampling = {};
  const Rows held_out = reading.all();
  EXPECT_NEAR(held_out.size(), 0.2 * kRows, 250);
  both.insert(both.end(), held_out.begin(), held_out.end());
  EXPECT_TRUE(sorted(both) == sorted(all));

  reading.options.hold_out = {.from_time = 29000, .gives_held_out = true};
  EXPECT_TRUE(reading.all() == Rows(all.begin() + 29000, all.end()));
}

TEST(NegativeSampling, KeepsEveryPositive) {
  Reading reading;
  fill(reading);
  reading.options.sampling.negatives = 0.1;
  const Rows rows = reading.all();
  const auto positives =
      std::ranges::count(rows, '1', [](const std::string& row) { return row[0]; });
  EXPECT_EQ(positives, kRows / 4);
  EXPECT_NEAR(std::ssize(rows) - positives, 0.1 * 0.75 * kRows, 160);
}

TEST(Sampling, ResumesFromAnyPositionWithOrWithoutTheCache) {
  Reading reading;
  fill(reading);
  expect_resumes_anywhere(reading);
  reading.options.cache.folder = "cache";
  expect_resumes_anywhere(reading);
  reading.options.hold_out.fraction = 0.1;
  reading.options.sampling = {.seed = 1, .negatives = 0.7, .shuffle_window = 9000};
  expect_resumes_anywhere(reading);
  reading.options.cache = {};
  expect_resumes_anywhere(reading);
}

TEST(RowCache, IsUsedUntilTheSourceChanges) {
  Reading reading;
  fill(reading);
  const Rows parsed = reading.all();
  reading.options.cache.folder = "cache";
  EXPECT_TRUE(reading.all() == parsed);
  // This would make the parser read other ids, and the cache is not told.
  reading.options.reader.columns.missing = {"5"};
  EXPECT_TRUE(reading.all() == parsed);

  fill(reading, 1);
  const Rows changed = reading.all();
  reading.options.cache.folder = "cache";
  EXPECT_TRUE(changed != parsed && reading.all() == changed && reading.all() == changed);
  EXPECT_EQ(reading.files.list("cache").size(), 2);  // One cache, and its lock.
}

TEST(RowCache, SurvivesAnInterruptedRead) {
  const ScratchFolder folder;
  FileSystem& disk = local_file_system();  // Its reads look for interruptions.
  const std::string data = join_path(folder.path(), "data");
  disk.write_all(data, "click:1 1:7\n");
  LoaderOptions options = Reading().options;
  options.files = find_data_files(disk, data);
  options.cache.folder = join_path(folder.path(), "cache");
  ThreadTeam team(1);
  for (const auto writing = make_cached_source(disk, team, options); writing->next() != nullptr;) {
  }
  const std::vector<std::string> written = disk.list(options.cache.folder);

  const auto reading = make_cached_source(disk, team, options);
  const auto interruption = std::make_shared<Interruption>();
  interruption->urgency = Interruption::Urgency::kAtOnce;
  adopt_interruption(interruption);
  EXPECT_THROW(reading->next(), Interrupted);
  adopt_interruption(nullptr);
  EXPECT_EQ(disk.list(options.cache.folder), written);
}

TEST(RowCache, NeverChangesARowWhenItIsDamaged) {
  Reading reading;
  fill(reading);
  reading.options.cache.folder = "cache";
  const Rows parsed = reading.all();
  const std::string path = "cache/" + reading.files.list("cache")[0];
  const std::string whole = reading.files.read_all(path);
  for (const size_t at :
       {size_t{3}, size_t{40}, whole.size() / 2, whole.size() - 17, whole.size() - 1}) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      reading.files.put(path, damaged);
      EXPECT_TRUE(reading.all() == parsed) << at;
      EXPECT_EQ(reading.end.rows_rejected, 1);
    }
  }
  reading.all();
  EXPECT_TRUE(reading.files.read_all(path) == whole);
}

}  // namespace
}  // namespace scull::test
