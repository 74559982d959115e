#include <algorithm>

#include "scull/base/text.h"
#include "scull/data/formats/digits.h"
#include "scull/data/formats/values.h"
#include "scull/data/matching.h"

// The lines of PaddleRec's DSSM: a query, its match and any negatives, separated by tabs. Each is a
// vector of numbers with commas between them.
namespace scull::formats::dssm_format {
namespace {

std::string name_of(int64_t column) {
  return std::string(kVectorSlots[std::min<int64_t>(column, 2)]);
}

/// `out` holds zeros, as nearly all of a bag of words does, so runs of them are only stepped over.
void read_vector(std::string_view text, int64_t column, std::span<float> out) {
  static const uint64_t kFourZeros = load_word("0,0,0,0,");
  const char* at = text.data();
  const char* const end = at + text.size();
  size_t count = 0;
  while (true) {
    for (; end - at >= 8 && load_word(at) == kFourZeros; at += 8) count += 4;
    const char* const comma = std::find(at, end, ',');
    if (count < out.size()) {
      const bool is_digit = comma - at == 1 && *at >= '0' && *at <= '9';
      out[count] = static_cast<float>(is_digit ? *at - '0'
                                               : parse_number(trim({at, comma}), name_of(column)));
    }
    ++count;
    if (comma == end) break;
    at = comma + 1;
  }
  if (count != out.size()) {
    reject(name_of(column), "it has {} numbers and must have {}. See hyper_parameters.trigram_d",
           count, out.size());
  }
}

class DssmParser final : public RowParser {
 public:
  /// Without `needs_label`, the negatives are not looked at.
  DssmParser(int64_t width, int64_t negatives, bool needs_label)
      : width_(width), negatives_(negatives), needs_label_(needs_label) {}

  void parse(std::string_view line, Batch& batch) override {
    line = trim(line);
    const int64_t columns = std::ranges::count(line, '\t') + 1;
    if (columns < 2) throw BadRow("the line has no tab, and needs a query, a tab and a document");
    const int64_t negatives = needs_label_ ? columns - 2 : 0;
    if (negatives > negatives_) {
      throw BadRow(fmt::format("the line has {} negatives, and hyper_parameters.neg_num is {}",
                               negatives, negatives_));
    }
    const auto row_of = [&](size_t field) {
      Column& column = batch.columns[field];
      return std::span(column.numbers).subspan(batch.rows * column.width, column.width);
    };
    for (size_t field = 0; field < batch.columns.size(); ++field) {
      std::ranges::fill(row_of(field), 0.0F);
    }
    read_vector(next_part(line, '\t'), 0, row_of(kQueryField));
    read_vector(next_part(line, '\t'), 1, row_of(kMatchField));
    for (int64_t negative = 0; negative < negatives; ++negative) {
      read_vector(next_part(line, '\t'), 2,
                  row_of(kNegativesField).subspan(negative * width_, width_));
      row_of(kPresenceField)[negative] = 1;
    }
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    const auto* named = std::ranges::find(kVectorSlots, column);
    const int64_t number = named != kVectorSlots.end() ? named - kVectorSlots.begin() + 1
                                                       : parse_integer(column).value_or(0);
    if (number < 1 || number > 2 + negatives_) {
      throw BadRow(fmt::format(
          "there is no column {}. Name `query`, `doc_pos`, `doc_neg`, or a number from 1 to {}",
          quote(column), 2 + negatives_));
    }
    line = trim(line);
    for (int64_t skipped = 1; skipped < number; ++skipped) next_part(line, '\t');
    return std::string(next_part(line, '\t'));
  }

 private:
  int64_t width_;
  int64_t negatives_;
  bool needs_label_;
};

std::unique_ptr<RowParser> make_parser(const Schema& schema, const ReaderSpec& /*reader*/,
                                       bool needs_label) {
  const std::vector<Field>& fields = schema.fields;
  if (fields.size() <= kPresenceField ||
      schema != vector_matching_schema(fields[kQueryField].width, fields[kPresenceField].width)) {
    fail("the format dssm gives a query's and some documents' vectors, which only dssm reads");
  }
  return std::make_unique<DssmParser>(fields[kQueryField].width, fields[kPresenceField].width,
                                      needs_label);
}

const Registration<Format> kFormat{{.name = "dssm", .make_parser = make_parser}};

}  // namespace
}  // namespace scull::formats::dssm_format
