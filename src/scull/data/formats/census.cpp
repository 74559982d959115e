// The lines of PaddleRec's Census models: a label for each task, and then the numbers.

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "scull/data/formats/comma_cells.h"

namespace scull::formats::census_format {
namespace {

constexpr size_t kNumbersField = 1;
constexpr size_t kDigitsAtOnce = 8;

/// Nearly all the numbers are one-hot. Returns whether the text starts with `kDigitsAtOnce` cells
/// of one digit each. If not, what it wrote means nothing. The loop is meant to be vectorised.
bool read_single_digits(const char* text, float* out) {
  std::array<uint16_t, kDigitsAtOnce> cells;
  std::memcpy(cells.data(), text, sizeof cells);
  std::array<uint16_t, kDigitsAtOnce> excess;
  for (size_t i = 0; i < kDigitsAtOnce; ++i) {
    const auto digit = static_cast<uint16_t>(cells[i] ^ (',' << 8 | '0'));
    out[i] = digit;
    excess[i] = (digit | (digit + 6)) & 0xFFF0;
  }
  const auto words = std::bit_cast<std::array<uint64_t, 2>>(excess);
  return (words[0] | words[1]) == 0;
}

class CensusParser final : public RowParser {
 public:
  CensusParser(const Schema& schema, bool needs_label)
      : names_(schema.label().score_names()),
        width_(schema.fields[kNumbersField].width),
        needs_label_(needs_label) {}

  void parse(std::string_view line, Batch& batch) override {
    line = trim(line);
    std::string_view rest = line;
    float* labels = &batch.columns[kLabelField].numbers[batch.rows * std::ssize(names_)];
    for (size_t column = 0; column < names_.size(); ++column) {
      const size_t task = task_in(column);
      const std::string_view cell = next_part(rest, ',');
      labels[task] = needs_label_ ? parse_task_label(cell, names_[task]) : 0;
    }
    std::span<float> out(&batch.columns[kNumbersField].numbers[batch.rows * width_], width_);
    while (!out.empty() && !rest.empty()) {
      if (out.size() > kDigitsAtOnce && rest.size() > 2 * kDigitsAtOnce &&
          read_single_digits(&rest.front(), out.data())) {
        rest.remove_prefix(2 * kDigitsAtOnce);
        out = out.subspan(kDigitsAtOnce);
      } else {
        out[0] = next_input(rest);
        out = out.subspan(1);
      }
    }
    if (out.empty() && rest.empty()) return;
    if (out.size() == 1 && line.ends_with(',')) throw BadRow("the line's last number is missing");
    throw BadRow(
        fmt::format("the line has {} cells, and must have {} labels and {} numbers. See "
                    "hyper_parameters.feature_size",
                    std::ranges::count(line, ',') + 1, names_.size(), width_));
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    const size_t task = std::ranges::find(names_, column) - names_.begin();
    const int64_t number = task < names_.size() ? static_cast<int64_t>(task_in(task)) + 1
                                                : parse_integer(column).value_or(0);
    const int64_t cells = std::ssize(names_) + width_;
    if (number < 1 || number > cells) {
      throw BadRow(fmt::format("there is no column {}. Name {}, or a number from 1 to {}",
                               quote(column), join(names_), cells));
    }
    return std::string(cell_at(line, number - 1));
  }

 private:
  /// PaddleRec's two tasks stand the other way round in the files.
  size_t task_in(size_t column) const { return names_.size() == 2 ? 1 - column : column; }

  static float next_input(std::string_view& rest) {
    if (rest.size() > 1 && rest[1] == ',' && rest[0] >= '0' && rest[0] <= '9') {
      return static_cast<float>(std::exchange(rest, rest.substr(2))[0] - '0');
    }
    return static_cast<float>(next_number(rest, "input"));
  }

  std::vector<std::string> names_;
  int64_t width_;
  bool needs_label_;
};

std::unique_ptr<RowParser> make_parser(const Schema& schema, const ReaderSpec& /*reader*/,
                                       bool needs_label) {
  if (schema.label().tasks.empty() || schema.fields.size() != kNumbersField + 1 ||
      schema.fields[kNumbersField].kind != Field::Kind::kNumbers) {
    fail("the format census gives labels and numbers, which only share_bottom, mmoe and ple read");
  }
  return std::make_unique<CensusParser>(schema, needs_label);
}

const Registration<Format> kFormat{{.name = "census", .make_parser = make_parser}};

}  // namespace
}  // namespace scull::formats::census_format
