// Makes the items of a sample the cells of a row, which the encoder then treats like a file's.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "scull/base/text.h"
#include "scull/data/column_parser.h"
#include "scull/data/readers/sample_binder.h"

namespace scull {
namespace {

class FeatureBinder final : public SampleBinder {
 public:
  explicit FeatureBinder(const LoaderOptions& options)
      : encoder_(options.schema, options.reader.columns, purpose_of(options)),
        declared_(options.reader.columns.names),
        cells_(encoder_.columns().size()) {
    // The labels come first, and a weight and a time last.
    const Label& label = options.schema.label();
    std::vector<Wanted> columns = encoder_.columns();
    std::ranges::stable_partition(columns, [&](const Wanted& column) {
      return !column.describes_outcome ||
             std::ranges::count(label.parts(), column.name, &Label::column) > 0;
    });
    for (const Wanted& column : columns) {
      if (!column.name.empty()) in_order_.push_back(column.name);
    }
  }

  void name_items(std::span<const std::string> names) override {
    given_.assign(names.begin(), names.end());
    matched_count_.reset();
  }

  void bind(std::span<const Item> sample, Batch& batch) override {
    if (matched_count_ != sample.size()) match(sample.size());
    spell(sample);
    const std::string_view* values = values_.data();
    for (size_t cell = 0; cell < cells_.size(); ++cell) {
      const std::optional<size_t>& item = items_[cell];
      const size_t count = item ? sample[*item].count : 0;
      cells_[cell] = {count == 1 ? *values : std::string_view(), count > 1, {values, count}};
      values += count;
    }
    const std::optional<size_t> weight = encoder_.weight_cell();
    encoder_.encode(cells_, {.has_weights = weight && items_[*weight]}, batch, scratch_);
  }

  std::optional<size_t> find_item(std::string_view name) const override {
    return find_column(names_, name);
  }

 private:
  using Wanted = ColumnRequest::Wanted;

  bool is_needed(const std::string& name) const {
    return std::ranges::find(encoder_.columns(), name, &Wanted::name)->is_required;
  }

  /// The names that the items of a sample go by.
  std::vector<std::string> names_for(size_t count) const {
    const auto is_given = [&](const Wanted& column) {
      return !column.describes_outcome && find_column(given_, column.name);
    };
    if (!declared_ && std::ranges::any_of(encoder_.columns(), is_given)) return given_;
    std::vector<std::string> names = declared_.value_or(in_order_);
    // A sample to score may lack just what scoring does not need.
    std::vector<std::string> fewer = names;
    std::erase_if(fewer, [&](const std::string& name) {
      return std::ranges::count(in_order_, name) > 0 && !is_needed(name);
    });
    if (count == names.size()) return names;
    if (count == fewer.size()) return fewer;
    throw BadRow(fmt::format(
        "it has {} items, and must have {}, in the order {}. For another order, name the items in "
        "data.columns",
        count, names.size(), list_names(names)));
  }

  void match(size_t count) {
    matched_count_.reset();
    names_ = names_for(count);
    items_.clear();
    for (const Wanted& column : encoder_.columns()) {
      if (items_.emplace_back(find_column(names_, column.name)) || !column.is_required) continue;
      throw BadRow(
          fmt::format("it has no item {}, only {}", quote(column.name), list_names(names_)));
    }
    matched_count_ = count;
  }

  /// Sets `values_` to the texts of the cells' values, in order.
  void spell(std::span<const Item> sample) {
    text_.clear();
    ends_.clear();
    for (const std::optional<size_t>& item : items_) {
      if (!item) continue;
      if (sample[*item].count > kMostListItems) reject_long_list();
      for (size_t index = 0; index < sample[*item].count; ++index) {
        append_value(sample[*item], index, text_);
        ends_.push_back(text_.size());
        text_ += '\0';  // The encoder reads digits up to the first byte that is none.
      }
    }
    text_.append(kLinePadding, '\0');
    values_.clear();
    size_t begin = 0;
    for (const size_t end : ends_) {
      values_.push_back(trim(std::string_view(text_).substr(begin, end - begin)));
      begin = end + 1;
    }
  }

  Encoder encoder_;
  const std::optional<std::vector<std::string>>& declared_;
  std::vector<std::string> in_order_;
  std::vector<std::string> given_;

  // For samples of `matched_count_` items: their names, and which is each cell.
  std::optional<size_t> matched_count_;
  std::vector<std::string> names_;
  std::vector<std::optional<size_t>> items_;

  std::string text_;
  std::vector<size_t> ends_;
  std::vector<std::string_view> values_;
  std::vector<Cell> cells_;
  Encoder::Scratch scratch_;
};

}  // namespace

std::unique_ptr<SampleBinder> make_feature_binder(const LoaderOptions& options) {
  return std::make_unique<FeatureBinder>(options);
}

void append_value(const Item& item, size_t index, std::string& text) {
  item.visit([&]<typename T>(std::span<const T> values) {
    if constexpr (std::is_same_v<T, std::string_view>) {
      text += values[index];
    } else if constexpr (std::is_integral_v<T>) {
      const fmt::format_int digits(values[index]);
      text.append(digits.data(), digits.size());
    } else if (!std::isnan(values[index])) {
      fmt::format_to(std::back_inserter(text), "{}", static_cast<double>(values[index]));
    }
  });
}

}  // namespace scull
