#include <iconv.h>

#include <set>

#include "data/reading.h"
#include "scull/base/random.h"
#include "scull/data/cell_values.h"
#include "scull/data/delimited.h"
#include "scull/data/encoder.h"
#include "scull/data/statistics.h"
#include "support/expect.h"

namespace scull::test {
namespace {

using FeatureType = Feature::Type;
using Rows = std::vector<std::string>;

/// Reads the label `y` and some features. They share the growing table `t` or the fixed one `f`.
Reading reading_of(const std::vector<Feature>& features, const std::string& format = "csv") {
  FeatureSet set{.label = {.column = format.starts_with("lib") ? "label" : "y"},
                 .features = features};
  set.vocabularies = {{.name = "t"}, {.name = "f", .size = 2, .keys = {70, 50}}};
  for (Feature& feature : set.features) {
    if (feature.column.empty() && feature.type != FeatureType::kCross)
      feature.column = feature.name;
    if (feature.vocabulary.empty()) feature.vocabulary = "t";
  }
  return {.options = {.schema = schema_of(set), .reader = {format}}};
}

Reading id_and_number(const std::string& format = "csv") {
  return reading_of({{"a", FeatureType::kId}, {"x", FeatureType::kNumber}}, format);
}

std::string in_encoding(std::string text, const char* name) {
  std::string converted(4 * text.size() + 4, '\0');
  char* in = text.data();
  char* out = converted.data();
  size_t in_left = text.size();
  size_t out_left = converted.size();
  iconv_t handle = iconv_open(name, "UTF-8");
  EXPECT_EQ(iconv(handle, &in, &in_left, &out, &out_left), 0);
  iconv_close(handle);
  converted.resize(converted.size() - out_left);
  return converted;
}

TEST(Csv, GivesTheSameRowsHoweverTheFileWasSaved) {
  const Rows clean{"1 | 260 | 1.5", "0 | 7 | -2000", "0 | 8 | 0"};
  for (const char* text : {
           "y,a,x\n1,260,1.5\n0,7,-2000\n0,8,\n",
           "y;a;x\r\n1;260,0;1,5\r\n0;7;-2.000\r\n0;8;NA\r\n",
           "y;a;x\n\" 1\";\"260  \";1,5\n0;7;\u22122\u00a0000,000\n0;8;\" \"\n",
           "y,a,x\n1,260,150%\n0,7,\"-$2,000\"\n0,8,\n",
           "y\ta\tx\n1\t\"260\"\t1.5\n0\t7\t-2000\n0\t8\t\n",
           "y\ta\tx\nyes\t260.0\t1.5\nNo\t7\t-2e3\nFALSE\t8\t?\n",
           "X::A::Y\n1.5::260::1.0\n-2000::7::-1\n\\N::8::0\n",
           "y, a, x\n1, 260, 1.5\n0, \"7\", \"-2,000\"\n0, 8, nan\n",
           "\"y\"\t\"a\"\t\"x\"\n\"1\"\t\"260\"\t\"1.5\"\n0\t7\t-2000\n0\t8\t\"\"\n",
           "y\ta\tx\tq\n1\t260\t1.5\t\"open\n0\t7\t-2000\t5\" disk\n0\t8\t\t\"a\" b\n",
           "Sales, 2024\n\n,,\ny,a,x\n,,\n1,260,1.5\n\n0,7,-2000\ny,a,x\n0,8,\n,,\n",
           "sep=|\ny|a|x|\n1|260|1.5|\n0|7|-2000\n0|8|||\n",
           "y,note,a,x\r1,\"two\rlines, \"\"quoted\"\"\",260,1.5\r0,5\" disk,7,-2000\r0,,8,",
           "  y   a  x\n  1 260  1.5\n0\t7 -2000 \n0 8 NA\n",
       }) {
    Reading reading = id_and_number();
    reading.options.reader.columns.separator = ",";
    EXPECT_EQ(reading.of(text), clean) << text;
  }
}

TEST(Csv, ReadsOtherEncodingsEvenWhenTheyShowLate) {
  std::string ascii = "y,a,x\n";
  for (int row = 0; row < 60000; ++row) ascii += "0,word,1\n";
  for (const auto& [words, encodings] :
       {std::pair{"1,北京市,2\n0,上海😀,3\n",
                  std::vector{"UTF-16", "UTF-16BE", "UTF-32", "GB18030"}},
        std::pair{"1,Conceição,2\n0,Größe,3\n", std::vector{"ISO-8859-1"}},
        std::pair{"1,Zürich,2\n0,Besançon,3\n", std::vector{"UTF-16LE", "ISO-8859-1"}}}) {
    for (const std::string& text : {ascii + words, "y,a,x\n" + std::string(words)}) {
      const Rows clean = id_and_number().of(text);
      for (const char* encoding : encodings) {
        EXPECT_TRUE(id_and_number().of(in_encoding(text, encoding)) == clean) << encoding;
      }
    }
  }
  Reading told = id_and_number();
  told.options.reader.columns.encoding = "GB18030";
  for (const std::string text : {"y,a,x\n1,女,2\n", "y,a,x\n1,Zürich,2\n"}) {
    EXPECT_EQ(told.of(in_encoding(text, "GB18030")), id_and_number().of(text));
    EXPECT_EQ(told.of(text), id_and_number().of(text));
  }
  told.options.reader.columns.encoding = "KOI8-R";
  EXPECT_EQ(told.of(in_encoding("y,a,x\n1,Москва,2\n", "KOI8-R")),
            id_and_number().of("y,a,x\n1,Москва,2\n"));
}

TEST(Csv, NamesTheCauseOfWhatItCannotRead) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"y,b,x\n1,2,3\n", "data/a:1: the header has no column 'a'"},
           {"1,2,3\n0,4,5\n", "data.columns"},
           {"y,a,A,x,a\n1,2,3,4,5\n", "several columns are named 'a'"},
           {"y,a,x\n1,\"p\nq\",3\n0,4\n", "data/a:4: the file has 3 columns, and this row has 2"},
           {"y,a,x\n1,2,3\n0,\"4,5\n1,6,7\n", "data/a:3: a quote opens in this row"},
           {"y,a,x\n0,\"4,5\n1,6\" disk,7\n", "data.quotes"},
           {"y\ta\tx\n1\t2\t1,234\n", "data.decimal"},
           {"y;a;x\n1;2;950\n0;2;1.234\n", "data.decimal"},
           {"y,a,x\n1,2,12 kg\n", "column 'x': '12 kg' is not a number"},
           {"y,a,x\n1,2,inf\n", "not a finite"},
           {"y,a,x\n2,2,1\n", "data.positive"},
           {"y,a,x\nNA,2,1\n", "the label is missing"},
           {"y,a,x\n1,1.23457E+18,1\n", "rounded"},
           {"{\"y\": 1, \"a\": 2, \"x\": 3}\n", "data.format: jsonl"},
           {"y,a,x\n1,2,3" + std::string(kMostColumns, ',') + "\n", "limit of 10000 columns"},
           {"y,a,x\n1,2," + std::string(kLongestLine, '3') + "\n", "limit of 1048576"},
       }) {
    EXPECT_THAT([&] { id_and_number().of(text); }, refuses(cause)) << text.substr(0, 80);
  }
}

TEST(Csv, ScoresAFileWithoutHeaderAndLabel) {
  Reading named = id_and_number();
  named.options.needs_label = false;
  named.options.reader.columns.names = {"a", "y", "x"};
  for (const char* text :
       {"5,1,2\n6,0,3\n", "5,2\n6,3\n", "A title\n5,2\n6,3\n", "5,2,\n6,3,\n", "X;A\n2;5\n3;6\n"}) {
    EXPECT_EQ(named.of(text), (Rows{"0 | 5 | 2", "0 | 6 | 3"})) << text;
  }

  FeatureSet set = reading_of({{"1", FeatureType::kId}, {"3", FeatureType::kNumber}})
                       .options.schema.feature_set();
  set.label.column = "2";
  set.numbered_columns = 4;
  Reading numbered{.options = {.schema = schema_of(set), .reader = {"csv"}, .needs_label = false}};
  numbered.options.reader.columns.header = false;
  EXPECT_EQ(numbered.of("5,1,2,9\n"), Rows{"0 | 5 | 2"});
  EXPECT_EQ(numbered.of("5,2,9\n"), Rows{"0 | 5 | 2"});
}

TEST(Csv, AppliesADecimalMarkOnlyToFilesWithItsSeparator) {
  Reading reading = id_and_number();
  reading.options.reader.columns = {.separator = ";", .decimal = ","};
  EXPECT_EQ(reading.of("y;a;x\n1;2;1.234\n"), Rows{"1 | 2 | 1234"});
  EXPECT_EQ(reading.of("y,a,x\n1,2,1.234\n"), Rows{"1 | 2 | 1.234"});
}

TEST(Ids, StayDistinct) {
  std::set<uint64_t> keys{Vocabulary::kPaddingKey, Vocabulary::kMissingKey};
  const Rows ids{"0",
                 "16777216",
                 "16777217",
                 "9007199254740992",
                 "9007199254740993",
                 "18446744073709551614",
                 "18446744073709551615",
                 "18446744073709551616",
                 "-1",
                 "00",
                 "007",
                 "7",
                 "7.5",
                 "1e3",
                 "1000",
                 std::to_string(Vocabulary::kPaddingKey),
                 std::to_string(Vocabulary::kMissingKey)};
  for (const std::string& id : ids) {
    const uint64_t key = id_key(id);
    EXPECT_TRUE(keys.insert(key).second) << id;
    const Rows expected{fmt::format("1 | {} | 0", key)};
    EXPECT_EQ(id_and_number().of("y,a,x\n1," + id + ",0\n"), expected);
    EXPECT_EQ(id_and_number("jsonl").of(R"({"y": 1, "x": 0, "a": ")" + id + "\"}"), expected);
  }
  EXPECT_EQ(id_key("18446744073709551615.0"), UINT64_MAX);
  EXPECT_EQ(id_and_number("jsonl").of(R"({"y": 1, "a": 9007199254740993.0, "x": null})"),
            Rows{"1 | 9007199254740993 | 0"});
}

TEST(Ids, GetTheSameKeyOnTheQuickPaths) {
  constexpr std::string_view kBytes = "000019/:.-+aE\x7f";
  Random random(3);
  std::string text = "y,a,x\n";
  Rows expected;
  for (int row = 0; row < 5000; ++row) {
    std::string id;
    const uint64_t kinds = 1 + random.below(kBytes.size());
    for (uint64_t size = 1 + random.below(22); size > 0; --size) id += kBytes[random.below(kinds)];
    if (row % 10 == 0) id += "é";
    text += "1," + id + ",0\n";
    expected.push_back(fmt::format("1 | {} | 0", id_key(id)));
  }
  EXPECT_TRUE(id_and_number().of(text) == expected);
}

TEST(Features, PoolPadAndCutLists) {
  Feature list{.name = "a",
               .type = FeatureType::kIds,
               .vocabulary = "f",
               .width = 3,
               .has_max_len = true,
               .separator = "|"};
  EXPECT_EQ(reading_of({list}).of("y,a\n1,50|70\n1,\n1,1|2||9|?|50\n1,\"[70, '50']\"\n"),
            (Rows{"1 | 4 3 0 | 0.5 0.5 0", "1 | 0 0 0 | 0 0 0",
                  "1 | 2 1 4 | 0.33333334 0.33333334 0.33333334", "1 | 3 4 0 | 0.5 0.5 0"}));
  list.weighted = true;
  EXPECT_EQ(reading_of({list}).of("y,a\n1,50:3|70\n"), Rows{"1 | 4 3 0 | 0.75 0.25 0"});

  list.pooling = Feature::Pooling::kSum;
  const Rows summed{"1 | 4 3 0 | 3 0.5 0"};
  EXPECT_EQ(reading_of({list}, "jsonl").of(R"({"Y": "yes", "a": {"50": 3, "70": 0.5}})"), summed);
  EXPECT_EQ(reading_of({list}, "slot").of("a:50:3 y:1 b:2 a:70:0.5"), summed);
  list.name = "features";
  EXPECT_EQ(reading_of({list}, "libsvm").of("# note\n+1 qid:4 50:3 70:.5 # 1:1\n"), summed);
  list.name = "2";
  EXPECT_EQ(reading_of({list}, "libffm").of("1 2:50:3 1:9:1 2:70:0.5\n"), summed);

  std::string many;
  for (size_t item = 0; item <= kMostListItems; ++item) many += "1|";
  list.name = "a";
  EXPECT_THAT([&] { reading_of({list}).of("y,a\n1," + many + "\n"); },
              refuses("limit of 65536 items"));
}

TEST(Features, ScaleAndBucketNumbers) {
  const Feature scaled{.name = "x",
                       .type = FeatureType::kNumber,
                       .log1p = true,
                       .standardise = true,
                       .scalings = {{1, 0.5}}};
  const Feature bucket{.name = "b",
                       .type = FeatureType::kNumber,
                       .column = "x",
                       .vocabulary = "f",
                       .buckets = 2,
                       .boundaries = {0}};
  EXPECT_EQ(reading_of({scaled, bucket}).of("y,x\n1,0\n1,-1.718281828\n1,?\n"),
            (Rows{"1 | -2 | 4", "1 | -4 | 3", "1 | 0 | 1"}));
  const Feature vector{.name = "v", .type = FeatureType::kVector, .width = 2, .separator = " "};
  EXPECT_EQ(reading_of({vector}).of("y,v\n1,[1.5  2]\n1,\n"), (Rows{"1 | 1.5 2", "1 | 0 0"}));
  EXPECT_THAT([&] { reading_of({vector}).of("y,v\n1,1 2 3\n"); },
              refuses("3 values and must have 2"));
}

TEST(Features, KeepABucketedNumberAsGivenWhenReadByColumn) {
  const Feature bucket{.name = "x",
                       .type = FeatureType::kNumber,
                       .vocabulary = "f",
                       .buckets = 2,
                       .boundaries = {0}};
  Schema schema = reading_of({bucket}).options.schema;
  schema.fields.push_back({given_field(bucket)});
  Encoder::WholeColumns source;
  source.read_numbers = [](size_t /*cell*/, std::span<float> numbers) {
    std::ranges::copy(std::array{-2.0F, 7.0F}, numbers.begin());
  };
  Batch batch(schema);
  batch.make_room(2);
  Encoder(schema, {}, Encoder::Purpose::kPrediction).encode_columns(source, 2, batch);
  batch.rows = 2;
  EXPECT_EQ(rows_of(batch), (Rows{"0 | 3 | -2", "0 | 4 | 7"}));
}

TEST(Features, CrossInOrder) {
  const Rows rows = reading_of({{.name = "c", .type = FeatureType::kCross, .parts = {"a", "b"}}})
                        .of("y,a,b\n1,1,2\n1,2,1\n1,12,\n1,1,1\n1,2,2\n1,1.0,2\n");
  EXPECT_EQ(std::set(rows.begin(), rows.end()).size(), 5);
  EXPECT_EQ(rows.front(), rows.back());
}

TEST(Times, AreReadAsPythonReadsThem) {
  EXPECT_EQ(read_time("2024-02-29"), 1709164800);
  EXPECT_EQ(read_time("2024-05-31T18:30:15.5+02:00"), 1717173015.5);
  EXPECT_EQ(read_time("1969-12-31 23:59Z"), -60);
  for (const char* text : {"2023-02-29", "01/02/2024", "2024-05-31 25:00", "2024-05-31x", "nan"}) {
    EXPECT_EQ(read_time(text), std::nullopt) << text;
  }
  EXPECT_LT(time_key(-2), time_key(-1));
  EXPECT_LT(time_key(-1), time_key(0));
  EXPECT_EQ(time_of(time_key(-1.5)), -1.5);
}

TEST(Quantiles, GiveAHeavyValueOneBucketAndShareOutTheRest) {
  std::vector<float> values(900, 0);
  for (int value = 1; value <= 90; ++value) values.push_back(static_cast<float>(value));
  EXPECT_EQ(quantile_boundaries(values, 4), (std::vector<float>{1, 31, 61}));
  EXPECT_EQ(quantile_boundaries({3, 1, 1, 1, 2}, 8), (std::vector<float>{2, 3}));
}

TEST(DistinctCount, IsExactForFewAndCloseForMany) {
  DistinctCount count;
  for (uint64_t id = 0; id < 9000; ++id) count.add(id % 3000);
  EXPECT_EQ(count.estimate(), 3000);
  for (uint64_t id = 0; id < 500000; ++id) count.add(id);
  EXPECT_NEAR(count.estimate(), 500000, 25000);
}

}  // namespace
}  // namespace scull::test
