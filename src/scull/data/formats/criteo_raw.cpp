#include "scull/data/formats/criteo_raw.h"

#include <algorithm>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/data/formats/values.h"

namespace scull::formats::criteo {
namespace {

constexpr int kColumns = 1 + kNumbers + kTokens;
constexpr size_t kLongestToken = 254;

std::string column_name(int column) {
  if (column == 0) return "label";
  return column <= kNumbers ? fmt::format("I{}", column) : fmt::format("C{}", column - kNumbers);
}

class RawParser final : public RowParser {
 public:
  RawParser(const Schema& schema, const ReaderSpec& reader, bool needs_label)
      : python2_(reader.hash == "python2"),
        buckets_(reader.hash_buckets),
        needs_label_(needs_label) {
    id_count_ = schema.fields.size() > 1 ? schema.fields[1].id_count : 0;
    if (schema != criteo_slot_schema(kTokens, id_count_, kNumbers)) {
      fail(
          "data.format criteo-raw gives {} ids and {} numbers, which is not what this model reads. "
          "It needs a Criteo model with sparse_inputs_slots: {} and dense_input_dim: {}",
          kTokens, kNumbers, kTokens + 1, kNumbers);
    }
    for (int column = 0; column < kColumns; ++column) names_[column] = column_name(column);
  }

  // Decided per file, so that a line which has lost a tab is an error and not a shifted row.
  void enter_file(std::string_view first_line) override {
    first_column_ = !needs_label_ && std::ranges::count(first_line, '\t') == kColumns - 2 ? 1 : 0;
  }

  bool is_row_of_empty_cells(std::string_view line) const override {
    return !needs_label_ && std::ranges::count(line, '\t') == kColumns - 2;
  }

  void parse(std::string_view line, Batch& batch) override {
    split_cells(line);
    batch.columns[0].numbers[batch.rows] = needs_label_ ? parse_label(cells_[0], names_[0]) : 0;
    float* numbers = &batch.columns[2].numbers[batch.rows * kNumbers];
    for (int index = 0; index < kNumbers; ++index) {
      const std::string_view text = cells_[1 + index];
      numbers[index] =
          text.empty()
              ? 0
              : static_cast<float>(scale_number(index, parse_number(text, names_[1 + index])));
    }
    uint64_t* ids = &batch.columns[1].ids[batch.rows * kTokens];
    for (int index = 0; index < kTokens; ++index) {
      const int column = 1 + kNumbers + index;
      if (cells_[column].size() > kLongestToken) {
        reject(names_[column], "the token is longer than {} bytes", kLongestToken);
      }
      ids[index] = hash_token(index, cells_[column], python2_, buckets_);
      if (ids[index] >= id_count_) {
        reject(names_[column],
               "{} hashes to the id {}, outside the table of {} rows. Make data.hash_buckets ({}) "
               "no larger than hyper_parameters.sparse_feature_number",
               quote(cells_[column]), ids[index], id_count_, buckets_);
      }
    }
  }

  std::string cell(std::string_view /*line*/, std::string_view column) const override {
    int64_t index = std::ranges::find(names_, column) - names_.begin();
    if (const std::optional<int64_t> number = parse_integer(column))
      index = *number - 1 + first_column_;
    if (index < first_column_ || index >= kColumns) {
      throw BadRow(fmt::format("there is no column {}. The columns are {}I1 to I{} and C1 to C{}",
                               quote(column), first_column_ == 0 ? "label, " : "", kNumbers,
                               kTokens));
    }
    return std::string(cells_[index]);
  }

 private:
  void split_cells(std::string_view line) {
    int column = first_column_;
    const char* begin = line.data();
    const char* const end = begin + line.size();
    for (; begin <= end && column < kColumns; ++column) {
      const char* tab = std::find(begin, end, '\t');
      std::string_view cell(begin, tab);
      if (cell.starts_with(' ') || cell.ends_with(' ')) cell = trim(cell);
      cells_[column] = cell;
      begin = tab + 1;
    }
    if (column == kColumns && begin > end) return;
    reject(names_[std::min(column, kColumns - 1)],
           "the line has {} columns, separated by tabs, and must have {}",
           std::ranges::count(line, '\t') + 1, kColumns - first_column_);
  }

  bool python2_;
  int64_t buckets_;
  bool needs_label_;
  uint64_t id_count_;
  int first_column_ = 0;  // 1 in a file without labels.
  std::array<std::string, kColumns> names_;
  std::array<std::string_view, kColumns> cells_;  // Of the last line parsed.
};

const Registration<Format> kFormat{{
    .name = kCriteoRawFormat,
    .make_parser = [](const Schema& schema, const ReaderSpec& reader,
                      bool needs_label) -> std::unique_ptr<RowParser> {
      return std::make_unique<RawParser>(schema, reader, needs_label);
    },
}};

}  // namespace

double scale_number(int index, double value) {
  constexpr std::array<double, kNumbers> kRanges{20, 603, 100, 50, 64000, 500, 100,
                                                 50, 500, 10,  10, 10,    50};
  const double least = index == 1 ? -3 : 0;
  return (value - least) / kRanges[index];
}

uint64_t hash_token(int index, std::string_view token, bool python2, int64_t buckets) {
  SCULL_ASSERT(token.size() <= kLongestToken);
  // The key is the column's number in the file, from 0, followed by the token.
  const int column = 1 + kNumbers + index;
  std::array<char, kLongestToken + 2> bytes;
  bytes[0] = static_cast<char>('0' + column / 10);
  bytes[1] = static_cast<char>('0' + column % 10);
  std::ranges::copy(token, bytes.begin() + 2);
  const std::string_view key(bytes.data(), token.size() + 2);
  const int64_t remainder = (python2 ? python2_hash(key) : int64_t{xxh32(key)}) % buckets;
  return remainder < 0 ? remainder + buckets : remainder;
}

}  // namespace scull::formats::criteo
