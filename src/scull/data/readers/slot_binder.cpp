// Binds the items of a sample to a model's fixed slots, in the order of PaddleRec's inputs.

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "scull/base/text.h"
#include "scull/data/formats/values.h"
#include "scull/data/matching.h"
#include "scull/data/readers/sample_binder.h"
#include "scull/data/readers/user_reader.h"
#include "scull/data/retrieval.h"

namespace scull {
namespace {

using formats::reject;

/// Where one item goes.
struct Input {
  const Slot* slot = nullptr;
  const Field* field = nullptr;
  int64_t offset = 0;
  int64_t width = 1;
  /// For a list: its number among the lists, and the field of its mask.
  size_t list = 0;
  std::optional<size_t> mask;
  /// For a label.
  int64_t classes = 2;
};

// A number that does not fit is spelt out, so that it gets the message that its text would.

template <typename T>
uint64_t to_id(T value, const Input& input) {
  const uint64_t count = input.field->id_count;
  if constexpr (std::is_same_v<T, std::string_view>) {
    // Python spells a whole float with `.0`.
    if (value.ends_with(".0")) value.remove_suffix(2);
    return formats::parse_id(value, count == 0 ? kNoId : count, input.slot->name);
  } else {
    if constexpr (std::is_integral_v<T>) {
      if (std::cmp_greater_equal(value, 0) && static_cast<uint64_t>(value) < count) return value;
    } else if (value >= 0 && value < static_cast<double>(count) && value == std::floor(value)) {
      return static_cast<uint64_t>(value);
    }
    return to_id<std::string_view>(fmt::format("{}", value), input);
  }
}

template <typename T>
float to_number(T value, const Input& input) {
  const bool is_label = input.field->kind == Field::Kind::kLabel;
  if constexpr (std::is_same_v<T, std::string_view>) {
    if (value.empty()) reject(input.slot->name, "a value is None, NaN or empty text");
    return is_label ? formats::parse_label(value, input.slot->name, input.classes)
                    : static_cast<float>(formats::parse_number(value, input.slot->name));
  } else {
    const auto number = static_cast<double>(value);
    if (is_label ? number == 0 || number == 1
                 : std::abs(number) <= std::numeric_limits<float>::max()) {
      return static_cast<float>(number);
    }
    return to_number<std::string_view>(fmt::format("{}", value), input);
  }
}

class SlotBinder final : public SampleBinder {
 public:
  SlotBinder(const LoaderOptions& options, LongestLists* longest)
      : schema_(options.schema),
        needs_label_(options.needs_label),
        is_matching_(schema_.label().task == Task::kMatching),
        is_18_(options.reader.user->protocol == UserReader::Protocol::kClass18),
        longest_(longest) {
    size_t lists = 0;
    for (const Slot& slot : schema_.slots) add_inputs(slot, slot.is_list ? lists++ : 0);
    std::ranges::stable_sort(in_order_, {}, [&](const Input& input) {
      return std::tuple(is_task(input), is_18_ && input.field->kind != Field::Kind::kNumbers,
                        input.slot->field);
    });
    if (const std::vector<Field>& fields = schema_.fields;
        fields.size() == 3 && schema_ == pair_schema(fields[1].id_count, fields[2].id_count)) {
      std::ranges::rotate(in_order_, in_order_.begin() + 1);  // ncf's label comes last.
    }
    fewest_ = std::ranges::count(in_order_, false, [](auto& in) { return in.slot->is_optional; });
    name_items({});
  }

  /// Names count only in the 1.8 dialect, and only if they are the model's own.
  void name_items(std::span<const std::string> names) override {
    inputs_ = in_order_;
    if (is_18_ && std::ranges::is_permutation(names, inputs_, {}, {}, name_of)) {
      std::ranges::sort(inputs_, {}, [&](const Input& input) {
        return std::ranges::find(names, input.slot->name);
      });
    }
    unlabelled_ = inputs_;
    std::erase_if(unlabelled_, [](const Input& in) { return in.slot->field == kLabelField; });
  }

  void bind(std::span<const Item> sample, Batch& batch) override {
    // The readers of feasigns put a count of shows, which is always 1, in front.
    const bool has_shows =
        schema_.slots.back().zero_is_padding && sample.size() == inputs_.size() + 1;
    first_item_ = has_shows ? 1 : 0;
    sample = sample.subspan(first_item_);
    lacks_label_ = !needs_label_ && !is_matching_ && sample.size() == unlabelled_.size();
    if (!lacks_label_ && (sample.size() < fewest_ || sample.size() > inputs_.size())) {
      reject_count(sample.size());
    }
    const std::vector<Input>& inputs = lacks_label_ ? unlabelled_ : inputs_;
    if (longest_ != nullptr) return measure(inputs, sample);
    Column& labels = batch.columns[kLabelField];
    std::fill_n(&labels.numbers[batch.rows * labels.width], labels.width, 0.0F);
    for (size_t index = 0; index < sample.size(); ++index) {
      store(inputs[index], sample[index], batch);
    }
    for (const Input& absent : std::span(inputs).subspan(sample.size())) pad(absent, batch);
    if (is_matching_) note_negatives(sample.size() - fewest_, batch);
  }

  std::optional<size_t> find_item(std::string_view name) const override {
    const std::vector<Input>& inputs = lacks_label_ ? unlabelled_ : inputs_;
    const auto found = std::ranges::find(inputs, name, name_of);
    if (found == inputs.end()) return std::nullopt;
    return first_item_ + (found - inputs.begin());
  }

 private:
  static const std::string& name_of(const Input& input) { return input.slot->name; }

  /// The labels of several tasks come last in a sample.
  bool is_task(const Input& input) const {
    return input.slot->field == kLabelField && !schema_.label().tasks.empty();
  }

  /// PaddleRec's 1.8 readers give a task's label one-hot. None or NaN is an unknown one.
  static float task_label(const Input& input, const Item& item) {
    if (item.count != 1 && item.count != 2) check_width(input, static_cast<int64_t>(item.count));
    float label = kUnknownLabel;
    item.visit([&]<typename T>(std::span<const T> values) {
      if constexpr (std::is_same_v<T, std::string_view>) {
        if (values.back().empty()) return;
      } else if (std::isnan(static_cast<double>(values.back()))) {
        return;
      }
      label = to_number(values.back(), input);
      if (values.size() == 2 && to_number(values[0], input) == label) {
        reject(name_of(input), "of a label's two values, one must be 0 and the other 1");
      }
    });
    return label;
  }

  /// Each negative of a matching task is an item of its own.
  void add_inputs(const Slot& slot, size_t list) {
    const Field& field = schema_.fields[slot.field];
    const bool are_negatives = is_matching_ && slot.field == kNegativesField;
    const int64_t parts = are_negatives ? schema_.fields[kPresenceField].width : 1;
    const int64_t width = slot.width / parts;
    for (int64_t part = 0; part < parts; ++part) {
      in_order_.push_back({&slot, &field, slot.offset + part * width, width, list,
                           schema_.find_field(mask_field(field.name)),
                           std::ssize(schema_.label().classes)});
    }
  }

  [[noreturn]] void reject_count(size_t count) const {
    constexpr size_t kShownAtEachEnd = 3;
    std::vector<std::string> names;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (index < kShownAtEachEnd || index + kShownAtEachEnd >= inputs_.size()) {
        names.push_back(quote(name_of(inputs_[index])));
      } else if (index == kShownAtEachEnd) {
        names.emplace_back("...");
      }
    }
    throw BadRow(fmt::format("it has {} item{}, and the model takes {}{}, in the order {}", count,
                             count == 1 ? "" : "s",
                             fewest_ < inputs_.size() ? fmt::format("{} to ", fewest_) : "",
                             inputs_.size(), join(names)));
  }

  void measure(const std::vector<Input>& inputs, std::span<const Item> sample) const {
    for (size_t index = 0; index < sample.size(); ++index) {
      const auto count = static_cast<int64_t>(sample[index].count);
      if (!inputs[index].slot->is_list || count > kWidestFeature) continue;
      std::atomic<int64_t>& longest = (*longest_)[inputs[index].list];
      for (int64_t seen = longest; seen < count && !longest.compare_exchange_weak(seen, count);) {
      }
    }
  }

  static void check_width(const Input& input, int64_t count) {
    const std::string& name = name_of(input);
    if (!input.slot->is_list) reject(name, "it has {} values and must have {}", count, input.width);
    if (count == 0) reject(name, "it has no id. Give an empty list one id that stands for none");
    if (count > kWidestFeature) {
      reject(name, "it has {} ids, and the limit is {}", count, kWidestFeature);
    }
    if (count > input.width) {
      reject(name,
             "it has {} ids, and the longest list that was found beforehand has {}. The data must "
             "be files, and the lengths must not be left to chance",
             count, input.width);
    }
  }

  void store(const Input& input, const Item& item, Batch& batch) const {
    if (input.slot->field == kLabelField && !needs_label_) return;
    const auto count = static_cast<int64_t>(item.count);
    Column& column = batch.columns[input.slot->field];
    int64_t at = batch.rows * column.width + input.offset;
    if (is_task(input)) {
      column.numbers[at] = task_label(input, item);
      return;
    }
    if (count != input.width) check_width(input, count);
    item.visit([&](auto values) {
      if (column.holds_ids) {
        for (const auto value : values) column.ids[at++] = to_id(value, input);
      } else {
        for (const auto value : values) column.numbers[at++] = to_number(value, input);
      }
    });
    if (input.slot->is_list) end_list(input, count, batch);
  }

  /// As in slot text, an absent list is a single id.
  static void pad(const Input& input, Batch& batch) {
    Column& column = batch.columns[input.slot->field];
    const int64_t at = batch.rows * column.width + input.offset;
    if (column.holds_ids) {
      std::fill_n(&column.ids[at], input.width, 0);
    } else {
      std::fill_n(&column.numbers[at], input.width, 0.0F);
    }
    if (input.slot->is_list) end_list(input, 1, batch);
  }

  static void end_list(const Input& input, int64_t count, Batch& batch) {
    const int64_t first = batch.rows * input.width;
    uint64_t* ids = &batch.columns[input.slot->field].ids[first];
    std::fill(ids + count, ids + input.width, kNoId);
    if (input.slot->zero_is_padding) std::replace(ids, ids + count, uint64_t{0}, kNoId);
    if (!input.mask) return;
    float* mask = &batch.columns[*input.mask].numbers[first];
    std::fill(std::fill_n(mask, count, 1.0F), mask + input.width, 0.0F);
  }

  static void note_negatives(size_t count, Batch& batch) {
    Column& presence = batch.columns[kPresenceField];
    float* row = &presence.numbers[batch.rows * presence.width];
    std::fill(std::fill_n(row, count, 1.0F), row + presence.width, 0.0F);
  }

  const Schema& schema_;
  bool needs_label_;
  bool is_matching_;
  bool is_18_;
  LongestLists* longest_;
  std::vector<Input> in_order_;
  size_t fewest_ = 0;
  // In the order of the current names.
  std::vector<Input> inputs_;
  std::vector<Input> unlabelled_;
  // Of the last sample.
  size_t first_item_ = 0;
  bool lacks_label_ = false;
};

}  // namespace

std::unique_ptr<SampleBinder> make_slot_binder(const LoaderOptions& options,
                                               LongestLists* longest) {
  return std::make_unique<SlotBinder>(options, longest);
}

}  // namespace scull
