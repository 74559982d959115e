// The lines of PaddleRec's DIN and DIEN, and those of its TextCNN.

#include <algorithm>
#include <array>

#include "scull/base/text.h"
#include "scull/data/formats/values.h"
#include "scull/data/line_lists.h"
#include "scull/data/sequence_schemas.h"

namespace scull::formats::sequences_format {
namespace {

int64_t count_words(std::string_view text) {
  int64_t count = 0;
  while (!next_token(text).empty()) ++count;
  return count;
}

/// Reads the first `count` words into a slot. A list is filled up, and its mask follows it.
void read_ids(const Schema& schema, const Slot& slot, std::string_view words, int64_t count,
              Batch& batch) {
  if (count > kWidestFeature) {
    reject(slot.name, "it has {} ids, and the limit is {}", count, kWidestFeature);
  }
  if (!slot.is_list && count != slot.width) {
    reject(slot.name, "it has {} ids and must have {}", count, slot.width);
  }
  if (count > slot.width) {
    reject(slot.name,
           "it has {} ids, and the longest list that the model was trained on has {}. A stream "
           "cannot be searched for longer ones beforehand, so give the data as a file",
           count, slot.width);
  }
  const uint64_t id_count = schema.fields[slot.field].id_count;
  uint64_t* ids = &batch.columns[slot.field].ids[batch.rows * slot.width];
  for (int64_t i = 0; i < count; ++i) ids[i] = parse_id(next_token(words), id_count, slot.name);
  if (!slot.is_list) return;
  std::fill(ids + count, ids + slot.width, kNoId);
  float* mask = &batch.columns[slot.field + 1].numbers[batch.rows * slot.width];
  std::fill(std::fill_n(mask, count, 1.0F), mask + slot.width, 0.0F);
}

/// Whether `schema` is `expected`, with lists of any widths.
bool has_form_of(const Schema& schema, const Schema& expected) {
  const std::vector<int64_t> widths = list_widths(schema);
  return widths.size() == list_widths(expected).size() &&
         schema == with_list_widths(expected, widths);
}

uint64_t id_count_of(const Schema& schema, size_t slot) {
  return slot < schema.slots.size() ? schema.fields[schema.slots[slot].field].id_count : 0;
}

/// `items;categories;item;category;label`.
class DinParser final : public RowParser {
 public:
  DinParser(Schema schema, bool needs_label)
      : schema_(std::move(schema)), needs_label_(needs_label) {}

  void parse(std::string_view line, Batch& batch) override {
    const int64_t count = std::ranges::count(line, ';') + 1;
    if (count != kParts && (needs_label_ || count != kParts - 1)) {
      throw BadRow(
          fmt::format("the line has {} part{}, and must be `items;categories;item;category;label`",
                      count, count == 1 ? "" : "s"));
    }
    const Parts parts = parts_of(line);
    std::array<int64_t, kParts - 1> lengths{};
    std::ranges::transform(parts.begin(), parts.end() - 1, lengths.begin(), count_words);
    if (lengths[0] != lengths[1]) {
      throw BadRow(fmt::format("the history has {} items and {} categories, which must be as many",
                               lengths[0], lengths[1]));
    }
    for (size_t part = 0; part < lengths.size(); ++part) {
      read_ids(schema_, schema_.slots[part + 1], parts[part], lengths[part], batch);
    }
    batch.columns[kLabelField].numbers[batch.rows] =
        needs_label_ ? parse_label(parts.back(), "label") : 0;
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    for (size_t part = 0; part < kParts; ++part) {
      if (column == schema_.slots[(part + 1) % kParts].name || column == std::to_string(part + 1)) {
        return std::string(parts_of(line)[part]);
      }
    }
    throw BadRow(
        fmt::format("there is no column {}. Name `history`, `cate`, `target`, `target_cate`, "
                    "`label`, or a number from 1 to 5",
                    quote(column)));
  }

 private:
  static constexpr int kParts = 5;
  using Parts = std::array<std::string_view, kParts>;

  static Parts parts_of(std::string_view line) {
    Parts parts;
    for (std::string_view& part : parts) part = trim(next_part(line, ';'));
    return parts;
  }

  Schema schema_;
  bool needs_label_;
};

std::unique_ptr<RowParser> make_din_parser(const Schema& schema, const ReaderSpec& /*reader*/,
                                           bool needs_label) {
  if (!has_form_of(schema, din_schema(id_count_of(schema, 1), id_count_of(schema, 2)))) {
    fail("the format din gives a history and a candidate, which only din and dien read");
  }
  return std::make_unique<DinParser>(schema, needs_label);
}

/// Ids that are filled up with 0, the text's true length, and its class.
struct TextLine {
  std::string_view ids;
  std::string_view length;
  std::string_view label;

  explicit TextLine(std::string_view line) : ids(trim(line)) {
    for (std::string_view* word : {&label, &length}) {
      const size_t begin = ids.find_last_of(" \t") + 1;  // 0 if there is no blank.
      *word = ids.substr(begin);
      ids = trim(ids.substr(0, begin));
    }
  }
};

class TextParser final : public RowParser {
 public:
  TextParser(Schema schema, bool needs_label)
      : schema_(std::move(schema)), needs_label_(needs_label) {}

  void parse(std::string_view line, Batch& batch) override {
    const TextLine text(line);
    const int64_t count = count_words(text.ids);
    const int64_t length = parse_integer(text.length).value_or(-1);
    if (length < 0) {
      throw BadRow("the line must hold the ids, then the text's length, and then its class");
    }
    const Slot& slot = schema_.slots[1];
    if (!slot.is_list && count != slot.width) {
      throw BadRow(fmt::format(
          "the line has {} ids before its length and class, and hyper_parameters.max_len is {}",
          count, slot.width));
    }
    // A text that was cut to fit the line may still give its whole length.
    read_ids(schema_, slot, text.ids, slot.is_list ? std::min(length, count) : count, batch);
    batch.columns[kLabelField].numbers[batch.rows] = needs_label_ ? class_of(text.label) : 0;
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    const TextLine text(line);
    if (column == "text") return std::string(text.ids);
    if (column == "length") return std::string(text.length);
    if (column == "label") return std::string(text.label);
    throw BadRow(
        fmt::format("there is no column {}. Name `text`, `length` or `label`", quote(column)));
  }

 private:
  float class_of(std::string_view word) const {
    const int64_t classes = std::max<int64_t>(schema_.score_width(), 2);
    const int64_t number = parse_integer(word).value_or(-1);
    if (number < 0 || number >= classes) {
      reject("label", "the class must be from 0 to {}, but is {}. See hyper_parameters.class_dim",
             classes - 1, quote(word));
    }
    return static_cast<float>(number);
  }

  Schema schema_;
  bool needs_label_;
};

std::unique_ptr<RowParser> make_text_parser(const Schema& schema, const ReaderSpec& /*reader*/,
                                            bool needs_label) {
  const Slot& text = schema.slots.back();
  const int64_t classes = std::max<int64_t>(schema.score_width(), 2);
  if (!has_form_of(schema,
                   text_schema(id_count_of(schema, 1), classes, text.is_list ? 0 : text.width))) {
    fail("the format textcnn gives the ids of a text and its class, which only textcnn reads");
  }
  return std::make_unique<TextParser>(schema, needs_label);
}

const Registration<Format> kFormats{{.name = "din", .make_parser = make_din_parser},
                                    {.name = "textcnn", .make_parser = make_text_parser}};

const Registration<LineLists> kLists{
    {"din",
     [](std::string_view line, std::span<int64_t> lengths) {
       std::ranges::fill(lengths, count_words(line.substr(0, line.find(';'))));
     }},
    {"textcnn",
     [](std::string_view line, std::span<int64_t> lengths) {
       const TextLine text(line);
       std::ranges::fill(lengths,
                         std::min(parse_integer(text.length).value_or(0), count_words(text.ids)));
     }},
};

}  // namespace
}  // namespace scull::formats::sequences_format
