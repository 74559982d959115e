#include <zlib.h>
#include <zstd.h>

#include "data/reading.h"
#include "support/expect.h"

namespace scull::test {
namespace {

std::string numbered_rows(int begin, int end, std::string_view line_end = "\n") {
  std::string text;
  for (int row = begin; row < end; ++row)
    text += fmt::format("click:{} 1:{}{}", row % 2, row, line_end);
  return text;
}

std::vector<std::string> expected_rows(int count) {
  std::vector<std::string> rows(count);
  for (int row = 0; row < count; ++row) rows[row] = fmt::format("{} | {} 0 | 0 0", row % 2, row);
  return rows;
}

std::string gzip(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string zstd(const std::string& text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

TEST(Loader, GivesEveryRowOnceAcrossFilesBlocksAndCompressions) {
  Reading reading;
  reading.files.put("data/a", numbered_rows(0, 40000));
  reading.files.put("data/b",
                    gzip(numbered_rows(40000, 70000)) + gzip(numbered_rows(70000, 70003)) + '\0');
  reading.files.put("data/c", "");
  reading.files.put("data/d",
                    zstd(numbered_rows(70003, 99990)) + zstd(numbered_rows(99990, 100000)));
  reading.files.put("data/.DS_Store", "litter");
  for (const int threads : {1, 3}) {
    reading.threads = threads;
    EXPECT_TRUE(reading.all() == expected_rows(100000));
  }
}

TEST(Loader, IgnoresHowTheFileWasSaved) {
  std::string unfinished = numbered_rows(0, 20);
  unfinished.pop_back();
  for (const std::string& text :
       {"\xEF\xBB\xBF" + numbered_rows(0, 20), numbered_rows(0, 20, "\r\n"), unfinished,
        numbered_rows(0, 20, "\r"), "\n\n" + numbered_rows(0, 20, "  \n \t\r\n"),
        gzip("\xEF\xBB\xBF" + unfinished)}) {
    EXPECT_EQ(Reading().of(text), expected_rows(20));
  }
}

TEST(Loader, ResumesFromAnyPosition) {
  Reading reading;
  reading.files.put("data/a", numbered_rows(0, 21000, "\n\n") + "bad\n");
  reading.files.put("data/b", gzip(std::string(2 * kLongestLine, 'x') + "\n" +
                                   numbered_rows(21000, 50000) + "bad"));
  reading.options.max_bad_rows = 3;
  reading.options.batch_size = 7000;
  const std::vector<std::string> all = reading.all();
  ASSERT_TRUE(all == expected_rows(50000));

  ThreadTeam team(2);
  Loader loader(reading.files, team, reading.options);
  int64_t done = 0;
  for (Batch batch = loader.make_batch(); loader.next(batch);) {
    done += batch.rows;
    reading.options.start = loader.position();
    EXPECT_TRUE(reading.all() == std::vector(all.begin() + done, all.end())) << done;
    EXPECT_EQ(reading.end.rows_rejected, 3) << done;
  }
  EXPECT_EQ(loader.fraction_done(), 1);
}

TEST(Loader, CountsBadRowsUpToTheLimit) {
  Reading reading;
  const std::string text =
      numbered_rows(0, 30000) + "click:2\n" + numbered_rows(30000, 30005) + "1:1\n";
  reading.options.max_bad_rows = 1;
  EXPECT_THAT([&] { reading.of(text); }, refuses("data/a:30007: ", "runner.max_bad_rows is 1"));
  reading.options.max_bad_rows = 2;
  EXPECT_TRUE(reading.of(text) == expected_rows(30005));
  EXPECT_EQ(reading.end.rows_rejected, 2);
}

TEST(Loader, HoldsLinesToTheStatedLimit) {
  const auto with_line_of = [](size_t bytes) {
    std::string line = "click:1 1:1 filler:";
    line.resize(bytes, 'x');
    return numbered_rows(0, 1) + line + "\r\n";
  };
  EXPECT_EQ(Reading().of(with_line_of(kLongestLine)), expected_rows(2));
  for (const size_t bytes : {kLongestLine + 1, 5 * kLongestLine}) {
    EXPECT_THAT([&] { Reading().of(with_line_of(bytes)); },
                refuses("data/a:2: ", "limit of 1048576"));
  }
}

TEST(Loader, NeverTakesACutArchiveForAShortOne) {
  Reading reading;
  reading.options.max_bad_rows = 1000;
  for (const auto& [name, packed] : {std::pair{"data/a.gz", gzip(numbered_rows(0, 30))},
                                     std::pair{"data/a.zst", zstd(numbered_rows(0, 30))}}) {
    for (size_t size = 0; size < packed.size(); ++size) {
      reading.files.put(name, packed.substr(0, size));
      ASSERT_THAT([&] { reading.all(); }, refuses(name, "cut short")) << size;
    }
    reading.files.remove(name);
  }
  std::string flipped = gzip(numbered_rows(0, 30));
  flipped[flipped.size() - 6] ^= 1;
  EXPECT_THAT([&] { reading.of(flipped); }, refuses("data/a:", "damaged"));
}

TEST(Loader, SaysWhatAForeignFileIs) {
  EXPECT_THAT([] { Reading().of("\xFF\xFEx"); }, refuses("data/a:1: ", "UTF-16"));

  EXPECT_THAT([] { Reading().of("PAR1abcd"); }, refuses("data/a:1: ", "Parquet"));
  Reading reading;
  reading.files.make_folder("data");
  EXPECT_THAT([&] { reading.all(); }, refuses("data: ", "empty"));
}

}  // namespace
}  // namespace scull::test
