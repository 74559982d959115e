#include "scull/data/division.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "data/reading.h"
#include "scull/base/random.h"

namespace scull::test {
namespace {

std::vector<std::string> read_share(Reading& reading, Share share, std::vector<DataFile>& files) {
  ThreadTeam team(1);
  reading.options.files = find_data_files(reading.files, "data");
  LoaderOptions options = share_of(reading.files, reading.options, share);
  files = options.files;
  std::vector<std::string> rows;
  // Each batch has a loader of its own, which resumes where the last has stopped.
  for (bool has_more = !files.empty(); has_more;) {
    Loader loader(reading.files, team, options);
    Batch batch = loader.make_batch();
    has_more = loader.next(batch);
    std::ranges::move(rows_of(batch), std::back_inserter(rows));
    options.start = loader.position();
  }
  return rows;
}

TEST(Division, SharesHaveEachRowOnce) {
  int cut_files = 0;
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed);
    Reading reading;
    reading.options.batch_size = 700;
    int row = 0;
    for (uint64_t file = 0, files = 1 + random.below(4); file < files; ++file) {
      std::string text;
      for (uint64_t lines = random.below(random.below(2) == 0 ? 20 : 3000); lines > 0; --lines) {
        text += fmt::format("click:1 1:{} other:{}{}", ++row, std::string(random.below(1000), 'x'),
                            lines == 1 && seed % 2 == 0 ? "" : "\r\n");
      }
      reading.files.put(fmt::format("data/{}", file), text);
    }
    std::vector<std::string> expected = reading.all();
    std::vector<std::string> found;
    for (int index = 0, count = 2 + seed % 4; index < count; ++index) {
      std::vector<DataFile> files;
      std::ranges::move(read_share(reading, {index, count}, files), std::back_inserter(found));
      cut_files += static_cast<int>(std::ranges::count_if(files, &DataFile::is_cut));
    }
    std::ranges::sort(expected);
    std::ranges::sort(found);
    ASSERT_EQ(found, expected) << seed;
  }
  EXPECT_GT(cut_files, 5);
}

TEST(Division, ABadLineCostsOtherSharesNoRows) {
  std::string text = "click:1 1:1\nclick:1 1:2\n";
  const size_t second_id = text.size() - 2;
  for (int row = 3; row <= 40; ++row) text += fmt::format("click:1 1:{}\n", row);
  Reading reading;
  std::vector<DataFile> files;
  reading.files.put("data/a", text);
  const std::vector<std::string> expected = read_share(reading, {1, 2}, files);
  ASSERT_TRUE(files.at(0).is_divided_by_record());
  ASSERT_GT(expected.size(), 10U);

  text[second_id] = 'x';
  reading.files.put("data/a", text);
  EXPECT_THROW(read_share(reading, {0, 2}, files), InputError);
  EXPECT_EQ(read_share(reading, {1, 2}, files), expected);
}

}  // namespace
}  // namespace scull::test
