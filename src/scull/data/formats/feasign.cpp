// PaddleRec's feasign text: tokens `value:slot`, where slots are numbers and the first is the
// label.

#include <algorithm>
#include <charconv>

#include "scull/base/text.h"
#include "scull/data/formats/values.h"

namespace scull::formats::feasign_format {
namespace {

class FeasignParser final : public RowParser {
 public:
  FeasignParser(const Schema& schema, bool needs_label)
      : slots_(schema.slots), needs_label_(needs_label), counts_(slots_.size()) {
    for (size_t index = 0; index < slots_.size(); ++index) {
      const Slot& slot = slots_[index];
      if (slot.name != std::to_string(index + 1) || slot.zero_is_padding != (index > 0)) {
        fail("the format feasign needs the model slot_dnn");
      }
    }
  }

  void parse(std::string_view line, Batch& batch) override {
    std::ranges::fill(counts_, 0);
    batch.columns[kLabelField].numbers[batch.rows] = 0;
    for (line = trim(line); !line.empty();) {
      const auto [value, name] = halves(next_token(line));
      size_t number = 0;
      const auto [end, error] = std::from_chars(name.begin(), name.end(), number);
      if (error != std::errc() || end != name.end()) {
        throw BadRow(
            fmt::format("the slot {} is not a number. Tokens are value:slot", quote(name)));
      }
      if (number >= 1 && number <= slots_.size()) store(value, number - 1, batch);
    }
    if (needs_label_ && counts_[0] != 1) reject("1", "a row has one label, not {}", counts_[0]);
    for (size_t index = 1; index < slots_.size(); ++index) {
      const Slot& slot = slots_[index];
      uint64_t* ids = &batch.columns[slot.field].ids[batch.rows * slot.width];
      std::fill(ids + counts_[index], ids + slot.width, kNoId);
    }
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    std::vector<std::string> values;
    for (line = trim(line); !line.empty();) {
      const auto [value, name] = halves(next_token(line));
      if (name == column) values.emplace_back(value);
    }
    return join(values, " ");
  }

 private:
  static std::pair<std::string_view, std::string_view> halves(std::string_view token) {
    const size_t colon = token.find(':');
    if (colon == std::string_view::npos) {
      throw BadRow(fmt::format("the token {} is not of the form value:slot", quote(token)));
    }
    return {token.substr(0, colon), token.substr(colon + 1)};
  }

  void store(std::string_view value, size_t index, Batch& batch) {
    const Slot& slot = slots_[index];
    Column& column = batch.columns[slot.field];
    if (slot.field == kLabelField) {
      ++counts_[index];
      if (needs_label_) column.numbers[batch.rows] = parse_label(value, slot.name);
      return;
    }
    const uint64_t id = parse_id(value, kNoId, slot.name);
    if (id == 0) return;
    if (counts_[index] == slot.width) reject_full_list(slot.name, slot.width);
    column.ids[batch.rows * slot.width + counts_[index]++] = id;
  }

  std::vector<Slot> slots_;
  bool needs_label_;
  std::vector<int64_t> counts_;
};

const Registration<Format> kFormat{{
    .name = "feasign",
    .make_parser = [](const Schema& schema, const ReaderSpec&,
                      bool needs_label) -> std::unique_ptr<RowParser> {
      return std::make_unique<FeasignParser>(schema, needs_label);
    },
}};

}  // namespace
}  // namespace scull::formats::feasign_format
