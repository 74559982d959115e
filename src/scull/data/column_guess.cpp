#include "scull/data/column_guess.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "scull/base/interruption.h"
#include "scull/base/text.h"
#include "scull/data/encoder.h"
#include "scull/data/statistics.h"

namespace scull {
namespace {

using FeatureType = Feature::Type;

constexpr int64_t kBuckets = 32;

/// Whether one of `words` is a word of the name, as in `user_id` or `userId`.
bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto c = static_cast<unsigned char>(name[i]);
    if (i > 0 && std::isupper(c) != 0 &&
        std::islower(static_cast<unsigned char>(name[i - 1])) != 0) {
      spaced += ' ';
    }
    spaced += std::isalpha(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
  }
  return std::ranges::any_of(split(spaced, ' '), [&](std::string_view word) {
    return std::ranges::count(words, word) > 0;
  });
}

/// NaN for what is no number. Text with leading zeros is a code, and no number.
double number_of(std::string_view text, char decimal) {
  const bool is_code = text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
  // Numbers with blanks between them are more often a list than thousands.
  const size_t blank = text.find(' ');
  const bool has_two =
      blank < text.size() - 1 && std::isdigit(static_cast<uint8_t>(text[blank + 1])) != 0;
  if (is_code || truth_of(text) || has_two) return NAN;
  const double number = read_number(text, decimal == 0 ? '.' : decimal).value_or(NAN);
  return std::abs(number) < 1e30 ? number : NAN;
}

bool is_whole(double number) { return number == std::floor(number); }

bool is_count_up_to(std::string_view text, int64_t most) {
  const int64_t number = parse_integer(text).value_or(0);
  return text.size() <= 2 && number >= 1 && number <= most;
}

bool is_month_name(std::string_view text) {
  constexpr std::array<std::string_view, 12> kMonths{"jan", "feb", "mar", "apr", "may", "jun",
                                                     "jul", "aug", "sep", "oct", "nov", "dec"};
  return std::ranges::count(kMonths, to_lower(text.substr(0, 3))) > 0;
}

/// Whether it is a date as people write them, such as `4/3/1998`, `3 Apr 98` or `03.04.1998 18:34`.
bool looks_like_date(std::string_view text) {
  constexpr std::string_view kMarks = "./-, ";
  std::array<std::string_view, 3> parts;
  std::string_view rest = text;
  for (std::string_view& part : parts) {
    rest.remove_prefix(std::min(rest.find_first_not_of(kMarks), rest.size()));
    part = rest.substr(0, rest.find_first_of(kMarks));
    rest.remove_prefix(part.size());
  }
  const bool has_clock = rest.substr(0, 8).find(':') != std::string_view::npos;
  if (!rest.empty() && !has_clock) return false;

  const auto are_day_and_month = [](std::string_view day, std::string_view month) {
    return is_count_up_to(day, 31) && (is_count_up_to(month, 12) || is_month_name(month));
  };
  const auto is_year = [](std::string_view part) {
    const int64_t year = parse_integer(part).value_or(0);
    return year >= 1800 && year < 2200;
  };
  const auto [first, second, third] = parts;
  if (is_year(first)) return are_day_and_month(third, second);
  if (!are_day_and_month(first, second) && !are_day_and_month(second, first)) return false;
  // Without one of these signs, `1.2.10` is more often a version, and `1,2,10` a list.
  const bool may_be_short = has_clock || std::ranges::count(text, '/') == 2 ||
                            is_month_name(first) || is_month_name(second);
  return is_year(third) || (may_be_short && third.size() == 2 && parse_integer(third));
}

/// The share of the targets' variance that the mean of each row's group explains, with the row
/// itself left out of that mean.
double explained_share(const std::vector<int32_t>& groups, const std::vector<double>& targets) {
  constexpr double kPriorRows = 20;
  Moments all;
  std::unordered_map<int32_t, std::pair<double, double>> totals;
  for (size_t row = 0; row < groups.size(); ++row) {
    if (std::isnan(targets[row])) continue;
    all.add(targets[row]);
    totals[groups[row]].first += targets[row];
    ++totals[groups[row]].second;
  }
  const Scaling scaling = all.scaling();
  double error = 0;
  for (size_t row = 0; row < groups.size(); ++row) {
    if (std::isnan(targets[row])) continue;
    const auto [sum, count] = totals[groups[row]];
    const double guess =
        (sum - targets[row] + kPriorRows * scaling.mean) / (count - 1 + kPriorRows);
    error += std::pow((guess - targets[row]) / scaling.deviation, 2);
  }
  return 1 - error / static_cast<double>(all.count());
}

/// What a column looks like when it is cut at one separator.
struct Items {
  std::unordered_set<std::string_view> distinct;
  int64_t total = 0;
  int64_t rows_with_several = 0;
  size_t shortest = SIZE_MAX;
  size_t longest = 0;
  bool are_numbers = true;
  bool are_whole = true;
  bool are_weighted = true;

  Items(const SampledColumn& column, std::string_view separator) {
    Encoder::Scratch scratch;
    for (size_t text = 0; text < column.texts.size(); ++text) {
      const auto items = items_of({column.texts[text]}, separator, scratch);
      total += std::ssize(items) * column.counts[text];
      rows_with_several += items.size() > 1 ? column.counts[text] : 0;
      shortest = std::min(shortest, items.size());
      longest = std::max(longest, items.size());
      for (const std::string_view item : items) add(item);
    }
  }

  void add(std::string_view item) {
    const size_t colon = item.rfind(':');
    are_weighted =
        are_weighted && colon != std::string_view::npos && parse_real(item.substr(colon + 1));
    distinct.insert(are_weighted ? item.substr(0, colon) : item);
    const std::optional<double> number = parse_real(item);
    are_numbers = are_numbers && number;
    are_whole = are_whole && is_whole(number.value_or(0));
  }
};

class Guesser {
 public:
  Guesser(const ColumnSample& sample, const SampledColumn& column, const LabelGuess& label)
      : sample_(sample),
        column_(column),
        label_(label),
        distinct_(std::ssize(column.texts)),
        present_(column.present()) {}

  ColumnGuess guess() {
    if (distinct_ == 0) return left_out("it is empty");
    if (distinct_ == 1 && present_ == std::ssize(column_.rows) && sample_.is_whole) {
      return left_out("it is the same in every row");
    }
    const bool is_array =
        column_.has_lists && (sample_.format == "jsonl" || sample_.format == kTableFormat);
    if (is_array)
      return list_of(Items(column_, {&SampledColumn::kItemSeparator, 1}),
                     SampledColumn::kItemSeparator);
    if (std::ranges::all_of(column_.texts,
                            [](const std::string& text) { return truth_of(text).has_value(); })) {
      ColumnGuess truth{feature(FeatureType::kNumber), 1, "true or false"};
      truth.feature->buckets = 2;
      return truth;
    }
    if (std::optional<ColumnGuess> numeric = are_short_ids() ? std::nullopt : as_numbers())
      return *numeric;
    const auto is_time = [](const std::string& text) {
      return !parse_real(text) && read_time(text);
    };
    if (std::ranges::all_of(column_.texts, is_time)) {
      return left_out("it holds times; see valid_time_column");
    }
    if (holds_dates()) {
      return left_out("it holds times, which valid_time_column reads only as in 2024-05-31 18:30");
    }
    if (std::optional<ColumnGuess> list = as_list()) return *list;
    return as_id();
  }

 private:
  static ColumnGuess left_out(std::string reason) { return {.reason = std::move(reason)}; }

  Feature feature(FeatureType type) const { return {.name = column_.name, .type = type}; }
  bool is_unique() const { return present_ > 10 && distinct_ * 100 >= present_ * 98; }
  bool is_named_like_an_id() const {
    return has_word(column_.name, {"id", "uid", "userid", "itemid", "idx", "key", "code", "zip",
                                   "zipcode", "hash", "sku", "unnamed"}) ||
           std::ranges::count(std::array{"user", "item", "movie", "product", "index", "row"},
                              to_lower(column_.name)) > 0;
  }

  /// But for a few cells, such as `unknown`.
  bool holds_dates() const {
    int64_t others = 0;
    for (const std::string& text : column_.texts) {
      if (!looks_like_date(text) && 20 * ++others > distinct_) return false;
    }
    return true;
  }

  /// Whether cells such as `101,250,399` are lists. Thousands would often start with fewer digits.
  bool are_short_ids() const {
    const auto has_comma = [](const std::string& text) {
      return text.find(',') != std::string::npos;
    };
    return distinct_ > 10 && std::ranges::any_of(column_.texts, has_comma) &&
           std::ranges::all_of(column_.texts,
                               [](const std::string& text) {
                                 return std::ranges::all_of(
                                     split(text, ','), [](std::string_view item) {
                                       return item.size() == 3 && parse_integer(item);
                                     });
                               }) &&
           std::ranges::any_of(column_.texts,
                               [](const std::string& text) { return text.size() > 7; });
  }

  ColumnGuess as_id() const {
    if (is_unique() && sample_.is_whole)
      return left_out("it names the row: hardly a value repeats");
    if (distinct_ == present_ && present_ > 10)
      return left_out("it names the row: no value repeats");
    return {feature(FeatureType::kId), min_count(distinct_, present_),
            fmt::format("{} distinct", distinct_), distinct_};
  }

  /// An id that training meets once teaches nothing, unless it trains the row for unseen ids.
  int64_t min_count(int64_t distinct, int64_t total) const {
    const int64_t rare =
        std::ranges::count_if(column_.counts, [](int64_t count) { return count < 5; });
    return distinct > 50 && (rare * 10 > distinct || total < 10 * distinct) ? 5 : 1;
  }

  std::optional<ColumnGuess> as_numbers() {
    ColumnGuess guess{feature(FeatureType::kNumber)};
    guess.feature->buckets = kBuckets;
    std::vector<double> sorted;
    for (const std::string& text : column_.texts) {
      numbers_.push_back(number_of(text, sample_.layout.decimal));
      if (!std::isnan(numbers_.back())) {
        sorted.push_back(numbers_.back());
        continue;
      }
      const bool has_wide_characters = text.find("\xEF\xBC") != std::string::npos;  // Digits too.
      if (text.find_first_of("0123456789") != std::string::npos || has_wide_characters) continue;
      guess.missing_marks.push_back(text);
    }
    const int64_t others = distinct_ - std::ssize(sorted);
    const bool has_marks =
        others == std::ssize(guess.missing_marks) && others <= 2 && distinct_ > kBuckets;
    if (!has_marks) guess.missing_marks.clear();
    // A few spoilt cells among fractions do not make a column text. Training names their lines.
    const bool is_spoilt = 20 * others <= distinct_ && !std::ranges::all_of(sorted, is_whole);
    if (others > 0 && !has_marks && !is_spoilt) return std::nullopt;
    std::ranges::sort(sorted);
    guess.reason = fmt::format("from {:.10g} to {:.10g}", sorted.front(), sorted.back());
    if (!std::ranges::all_of(sorted, is_whole) || is_quantity(sorted)) return guess;
    return as_id();
  }

  /// Whether whole numbers measure something, as opposed to naming it.
  bool is_quantity(const std::vector<double>& sorted) const {
    constexpr double kLargestQuantity = 1e14;
    if (is_named_like_an_id() || std::max(sorted.back(), -sorted.front()) > kLargestQuantity)
      return false;
    const double range = sorted.back() - sorted.front();
    if (column_.typed == SampledColumn::Typed::kText) return false;
    // pandas makes floats of integers that have gaps.
    if (column_.typed == SampledColumn::Typed::kReal && column_.missing == 0) return true;
    if (is_unique()) {
      const bool leads = &column_ == sample_.columns.data() && std::ranges::is_sorted(numbers_);
      const bool counts_rows =
          range < (leads ? 20 : 2) * static_cast<double>(std::ssize(column_.rows));
      return !counts_rows;
    }
    if (distinct_ <= kBuckets) return present_ < 10 * distinct_;

    // Ids are spread evenly, and quantities thin out towards the top.
    const bool thins_out = sorted[sorted.size() / 2] - sorted.front() < range / 4;
    const bool is_sparse = present_ < 3 * distinct_;
    if (thins_out && is_sparse) return true;

    // The label follows a quantity's order, and an id's exact value.
    const double by_value = explained_share(column_.rows, label_.targets);
    const double by_order = explained_share(bucket_of_each_row(), label_.targets);
    const double noise = 40 / static_cast<double>(present_);
    if (by_value > noise && by_value > 1.3 * by_order) return false;
    return by_order > noise || thins_out || is_sparse;
  }

  std::vector<int32_t> bucket_of_each_row() const {
    std::vector<float> values;
    values.reserve(column_.rows.size());
    for (const int32_t text : column_.rows) {
      values.push_back(text == SampledColumn::kMissing ? NAN : static_cast<float>(numbers_[text]));
    }
    std::vector<float> present = values;
    std::erase_if(present, [](float value) { return std::isnan(value); });
    const std::vector<float> boundaries = quantile_boundaries(std::move(present), kBuckets);
    std::vector<int32_t> buckets;
    buckets.reserve(values.size());
    for (const float value : values) {
      const auto above = std::ranges::upper_bound(boundaries, value);
      buckets.push_back(std::isnan(value) ? -1 : static_cast<int32_t>(above - boundaries.begin()));
    }
    return buckets;
  }

  std::optional<ColumnGuess> as_list() const {
    const bool is_bracketed = std::ranges::all_of(column_.texts, [](const std::string& text) {
      return text.starts_with('[') && text.ends_with(']');
    });
    const bool is_sparse_text = sample_.format.starts_with("lib");
    for (const char separator : {SampledColumn::kItemSeparator, '|', ';', '^', ',', ' '}) {
      const Items items(column_, {&separator, 1});
      const bool is_certain = separator == SampledColumn::kItemSeparator &&
                              (is_bracketed || is_sparse_text || items.longest > 1);
      // Names such as "United States" have more distinct words than there are names.
      const bool items_recur = std::ssize(items.distinct) < distinct_ || items.are_numbers ||
                               items.total >= 4 * present_ || separator == '|';
      if (is_certain ||
          (items.rows_with_several * 20 >= present_ && items_recur && items.longest > 1 &&
           (separator != ' ' || items.longest > 2 || items.are_numbers))) {
        return list_of(items, separator);
      }
    }
    return std::nullopt;
  }

  ColumnGuess list_of(const Items& items, char separator) const {
    constexpr int64_t kLongestKept = 50;
    constexpr size_t kMostFields = 64;
    Feature list = feature(FeatureType::kIds);
    if (separator != SampledColumn::kItemSeparator) list.separator = separator;
    const bool are_real = !items.are_whole || column_.typed == SampledColumn::Typed::kReal;
    if (items.are_numbers && are_real && items.shortest == items.longest) {
      list.type = FeatureType::kVector;
      list.standardise = true;
      return {list, 1, fmt::format("{} numbers in each row", items.longest)};
    }
    list.weighted = items.are_weighted;
    if (sample_.format.starts_with("lib")) {
      const bool are_fields = items.longest > 1 && items.longest <= kMostFields;
      list.pooling = are_fields ? Feature::Pooling::kNone : Feature::Pooling::kSum;
    }
    if (has_word(list.name, {"history", "hist", "seq", "sequence", "recent"}))
      list.type = FeatureType::kSequence;
    list.width =
        list.type == FeatureType::kSequence && std::cmp_greater(items.longest, kLongestKept)
            ? kLongestKept
            : 0;
    if (std::cmp_greater(items.longest, kWidestFeature) && list.width == 0)
      list.width = kWidestFeature;
    const int64_t distinct = std::ssize(items.distinct);
    return {list, distinct > 50 && items.total < 20 * distinct ? 5 : 1,
            fmt::format("up to {} of {} distinct", items.longest, distinct), distinct};
  }

  const ColumnSample& sample_;
  const SampledColumn& column_;
  const LabelGuess& label_;
  int64_t distinct_;
  int64_t present_;
  std::vector<double> numbers_;  // For each text.
};

/// libsvm holds either numbers under a few indices, or ids whose values are mostly 1.
bool indices_are_columns(const ColumnSample& sample) {
  int64_t other_values = 0;
  int64_t values = 0;
  for (const SampledColumn& column : sample.columns) {
    for (size_t text = 0; column.name != "features" && text < column.texts.size(); ++text) {
      const std::optional<double> number = parse_real(column.texts[text]);
      if (number == 0.0) continue;
      values += column.counts[text];
      other_values += number == 1.0 ? 0 : column.counts[text];
    }
  }
  return other_values * 10 > values;
}

Task guess_task(const SampledColumn& column, size_t classes, char decimal) {
  constexpr size_t kMostNumberedClasses = 20;
  const auto all = [&](const auto& holds) { return std::ranges::all_of(column.texts, holds); };
  const char mark = decimal == 0 ? '.' : decimal;
  const auto is_probability = [&](const std::string& text) {
    return usual_label(text, mark) && !text.starts_with('-');
  };
  if (classes == 2 || all(is_probability)) return Task::kBinary;
  if (!all([&](const std::string& text) { return !std::isnan(number_of(text, mark)); })) {
    return Task::kMulticlass;
  }
  const bool are_classes =
      classes <= kMostNumberedClasses &&
      all([&](const std::string& text) { return is_whole(number_of(text, mark)); }) &&
      !has_word(column.name, {"rating", "score", "stars", "count"});
  return are_classes ? Task::kMulticlass : Task::kRegression;
}

}  // namespace

LabelGuess guess_label(const SampledColumn& column, char decimal, std::optional<Task> task) {
  struct Class {
    std::string text;
    int64_t count = 0;
  };
  std::map<std::string, Class> by_spelling;
  for (size_t text = 0; text < column.texts.size(); ++text) {
    by_spelling.try_emplace(plain_class(column.texts[text]), Class{column.texts[text]})
        .first->second.count += column.counts[text];
  }
  std::vector<Class> classes;  // The rarest first.
  classes.reserve(by_spelling.size());
  for (const auto& entry : by_spelling) classes.push_back(entry.second);
  std::ranges::stable_sort(classes, {}, &Class::count);
  if (classes.size() < 2) {
    fail("the label {} is {} in every row, so there is nothing to learn", quote(column.name),
         classes.empty() ? "missing" : quote(classes[0].text));
  }

  // A row of totals or of units must not turn two classes into three.
  const int64_t strays = std::ranges::count(classes, 1, &Class::count);
  if (!task && strays > 0 && std::ssize(classes) == strays + 2 && 30 * strays < column.present()) {
    fail(
        "the label {} is {} or {}, but in one row it is {}. Mend that row, or add -o "
        "data.task=multiclass",
        quote(column.name), quote(classes[strays].text), quote(classes[strays + 1].text),
        quote(classes[0].text));
  }

  LabelGuess guess;
  Label& label = guess.label;
  label.column = column.name;
  label.task = task.value_or(guess_task(column, classes.size(), decimal));
  guess.reason = fmt::format("{} distinct values", classes.size());
  if (label.task == Task::kBinary && classes.size() == 2) {
    const std::optional<double> rarer = usual_label(classes[0].text, '.');
    const std::optional<double> commoner = usual_label(classes[1].text, '.');
    if (rarer && commoner && rarer < commoner) std::swap(classes[0], classes[1]);
    if (!rarer || !commoner || (is_whole(*rarer) && is_whole(*commoner))) {
      label.positive = classes[0].text;
      label.negative = classes[1].text;
      guess.reason = fmt::format(
          "{:.1f}% of the rows are positive",
          100.0 * static_cast<double>(classes[0].count) / static_cast<double>(column.present()));
    }
  }
  if (label.task == Task::kMulticlass && classes.size() > kMostClasses) {
    fail("the label {} has {} distinct values, and the limit is {} classes", quote(column.name),
         classes.size(), kMostClasses);
  }

  Label commonest_or_not = label;
  if (label.task == Task::kMulticlass) commonest_or_not = {.positive = classes.back().text};
  const LabelEncoder encoder(commonest_or_not);
  try {
    for (const int32_t text : column.rows) {
      guess.targets.push_back(
          text == SampledColumn::kMissing ? NAN : encoder.encode(column.texts[text], decimal));
    }
  } catch (const BadRow& bad) {
    fail("column {}: {}", quote(column.name), bad.what());
  }
  return guess;
}

std::vector<ColumnGuess> guess_columns(const ColumnSample& sample, const LabelGuess& label) {
  const bool is_libsvm = sample.format == "libsvm";
  const bool by_index = is_libsvm && indices_are_columns(sample);
  std::vector<ColumnGuess> guesses;
  for (const SampledColumn& column : sample.columns) {
    check_interruption();
    const bool is_covered = is_libsvm && by_index == (column.name == "features");
    try {
      guesses.push_back(is_covered ? ColumnGuess() : Guesser(sample, column, label).guess());
    } catch (const BadRow& bad) {
      fail("column {}: {}", quote(column.name), bad.what());
    }
  }
  return guesses;
}

}  // namespace scull
