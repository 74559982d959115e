#include "scull/data/cell_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/data/features.h"
#include "scull/data/format.h"

namespace scull {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

std::string_view without_sign(std::string_view text) {
  return text.starts_with('-') || text.starts_with('+') ? text.substr(1) : text;
}

/// Whether the text is a whole number with `mark` between its thousands.
bool is_grouped(std::string_view text, char mark) {
  text = without_sign(text);
  const size_t first = text.find(mark);
  if (first > 3 || !is_digits(text.substr(0, first)) || text[0] == '0') return false;
  for (text.remove_prefix(first); text.size() >= 4; text.remove_prefix(4)) {
    if (text[0] != mark || !is_digits(text.substr(1, 3))) return false;
  }
  return text.empty();
}

std::optional<double> read_with(std::string_view text, char decimal) {
  const char thousands = decimal == '.' ? ',' : '.';
  std::array<char, 96> plain{};
  if (text.size() > plain.size()) return std::nullopt;
  const size_t mark = text.find(decimal);
  if (const size_t last = text.rfind(thousands);
      last != kNone && (last > mark || !is_grouped(text.substr(0, mark), thousands))) {
    return std::nullopt;
  }
  size_t size = 0;
  for (const char c : text) {
    if (c != thousands) plain[size++] = c == decimal ? '.' : c;
  }
  return parse_real({plain.data(), size});
}

/// A number as a spreadsheet shows it: with a true minus sign, a currency's sign, a percent sign,
/// or spaces or apostrophes between its thousands.
std::optional<double> read_typeset(std::string_view text, char decimal) {
  std::string plain(text);
  const auto replace = [&plain](std::string_view from, std::string_view to) {
    for (size_t at = 0; (at = plain.find(from, at)) != kNone;) plain.replace(at, from.size(), to);
  };
  replace("\u2212", "-");
  for (const std::string_view space : {"\u00a0", "\u202f", "'"}) replace(space, " ");
  for (const std::string_view currency : {"$", "€", "£", "¥"}) replace(currency, "");
  plain = trim(plain);
  if (plain.ends_with('%')) {
    const std::optional<double> percent =
        read_number(trim({plain.data(), plain.size() - 1}), decimal);
    return percent ? std::optional(*percent / 100) : std::nullopt;
  }
  if (plain.find(' ') == kNone) return plain == text ? std::nullopt : read_number(plain, decimal);
  const size_t mark = plain.find_first_of(".,");
  if (!is_grouped(std::string_view(plain).substr(0, mark), ' ')) return std::nullopt;
  const char its_decimal = mark == kNone ? '.' : plain[mark];
  std::erase(plain, ' ');
  return read_with(plain, its_decimal);
}

/// An id or class such as 1.5 is the same with a decimal comma.
std::string with_point(std::string_view text) {
  std::string pointed(text);
  const size_t comma = text.find(',');
  if (comma != kNone && is_digits(without_sign(text.substr(0, comma))) &&
      is_digits(text.substr(comma + 1))) {
    pointed[comma] = '.';
  }
  return pointed;
}

/// As a spreadsheet shows a long whole number: `1.23457E+18`.
bool is_rounded_id(std::string_view text) {
  const size_t size = text.size();
  return size >= 7 && (text[size - 4] == 'E' || text[size - 4] == 'e') && text[size - 3] == '+' &&
         is_digit(text[0]) && (text[1] == '.' || text[1] == ',') &&
         is_digits(text.substr(2, size - 6)) && is_digits(text.substr(size - 2));
}

/// Reads a date from the left.
class TimeText {
 public:
  explicit TimeText(std::string_view text) : rest_(text) {}

  bool is_sound() const { return is_sound_ && rest_.empty(); }

  bool skip(std::string_view any_of) {
    const bool found = !rest_.empty() && any_of.find(rest_[0]) != kNone;
    if (found) rest_.remove_prefix(1);
    return found;
  }

  int number(size_t most_digits, int most, int least_digits = 1) {
    int value = 0;
    int digits = 0;
    for (; std::cmp_less(digits, most_digits) && !rest_.empty() && is_digit(rest_[0]); ++digits) {
      value = value * 10 + (rest_[0] - '0');
      rest_.remove_prefix(1);
    }
    is_sound_ = is_sound_ && digits >= least_digits && value <= most;
    return value;
  }

  double seconds_of_day() {
    double seconds = 3600.0 * number(2, 24);
    if (skip(":")) seconds += 60.0 * number(2, 59);
    if (skip(":")) seconds += number(2, 60);
    if (!skip(".,")) return seconds;
    for (double unit = 0.1; !rest_.empty() && is_digit(rest_[0]); unit /= 10) {
      seconds += unit * number(1, 9);
    }
    return seconds;
  }

  double offset_seconds() {
    const double sign = rest_.starts_with('-') ? -1 : 1;
    if (skip("Z") || !skip("+-")) return 0;
    const int hours = number(2, 23);
    skip(":");
    return sign * (3600.0 * hours + 60.0 * number(2, 59, 0));
  }

 private:
  std::string_view rest_;
  bool is_sound_ = true;
};

}  // namespace

std::vector<std::string> usual_missing_marks() {
  return {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "?", "\\N"};
}

MissingMarks::MissingMarks(const ColumnOptions& options)
    : marks_(options.missing.value_or(usual_missing_marks())) {
  for (const std::string& mark : marks_) first_bytes_[static_cast<uint8_t>(mark[0])] = true;
}

bool MissingMarks::is_listed(std::string_view text) const {
  return std::ranges::find(marks_, text) != marks_.end();
}

std::string_view plain_id(std::string_view text, char decimal) {
  if (!text.ends_with('0')) return text;
  const size_t mark = text.find_last_not_of('0');
  if (mark == kNone || (text[mark] != '.' && (text[mark] != ',' || decimal == '.'))) return text;
  const std::string_view whole = text.substr(0, mark);
  // 1.000 may be a thousand.
  const bool may_be_grouped = text[mark] != decimal && is_grouped(text, text[mark]);
  return is_digits(without_sign(whole)) && !may_be_grouped ? whole : text;
}

uint64_t id_key(std::string_view text, char decimal) {
  text = plain_id(text, decimal);
  if (is_digits(text) && (text[0] != '0' || text.size() == 1)) {
    uint64_t id = 0;
    const bool fits = std::from_chars(text.data(), text.data() + text.size(), id).ec == std::errc();
    if (fits && id != Vocabulary::kPaddingKey && id != Vocabulary::kMissingKey) return id;
  }
  if (is_rounded_id(text)) {
    throw BadRow(fmt::format(
        "the id {} has been rounded, as spreadsheets round long numbers. Export the column as text",
        quote(text)));
  }
  return decimal == '.' ? xxh3(text) : xxh3(with_point(text));
}

std::optional<double> read_number(std::string_view text, char decimal) {
  if (decimal != ',') {
    if (const std::optional<double> plain = parse_real(text)) return plain;
  }
  const std::optional<double> by_point = read_with(text, '.');
  const std::optional<double> by_comma = read_with(text, ',');
  if (!by_point && !by_comma) {
    constexpr size_t kLongestNumber = 64;
    const std::optional<double> truth = truth_of(text);
    return truth || text.size() > kLongestNumber ? truth : read_typeset(text, decimal);
  }
  if (!by_point || !by_comma) return by_point ? by_point : by_comma;
  if (decimal == 0) {
    throw BadRow(fmt::format(
        "{} could be {} or {}. Set data.decimal to \".\" or \",\" to say which mark is the decimal",
        quote(text), *by_point, *by_comma));
  }
  return decimal == '.' ? by_point : by_comma;
}

bool is_number_with(std::string_view text, char decimal) {
  const size_t first = text.find_first_of("0123456789");
  if (first == kNone || !read_number(text, decimal)) return false;
  // Signs and spaces aside, the marks must be in their places.
  std::string digits(text.substr(first, text.find_last_of("0123456789") + 1 - first));
  std::erase_if(digits, [](char c) { return c == ' ' || c == '\'' || (c & 0x80) != 0; });
  return read_with(digits, decimal).has_value();
}

std::optional<double> truth_of(std::string_view text) {
  if (text.size() > 5) return std::nullopt;
  const std::string word = to_lower(text);
  if (word == "yes" || word == "y" || word == "true" || word == "t") return 1;
  if (word == "no" || word == "n" || word == "false" || word == "f") return 0;
  return std::nullopt;
}

std::string plain_class(std::string_view text) {
  const std::string pointed = with_point(trim(text));
  text = plain_id(pointed);
  if (text.size() > 1 && text.ends_with('.')) text.remove_suffix(1);
  return to_lower(text);
}

std::optional<double> read_time(std::string_view text) {
  if (const std::optional<double> number = parse_real(text)) {
    return std::isfinite(*number) ? number : std::nullopt;
  }
  TimeText parts(text);
  const std::chrono::year year(parts.number(4, 9999, 4));
  if (!parts.skip("-/")) return std::nullopt;
  const std::chrono::month month(parts.number(2, 12));
  if (!parts.skip("-/")) return std::nullopt;
  const std::chrono::year_month_day date(year, month, std::chrono::day(parts.number(2, 31)));
  double seconds = 0;
  if (parts.skip("T ")) {
    seconds = parts.seconds_of_day();
    seconds -= parts.offset_seconds();
  }
  if (!parts.is_sound() || !date.ok()) return std::nullopt;
  return 86400 * static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) +
         seconds;
}

uint64_t time_key(double time) {
  const auto bits = std::bit_cast<uint64_t>(time + 0.0);  // Which makes -0 a plain 0.
  return time < 0 ? ~bits : bits | uint64_t{1} << 63;
}

double time_of(uint64_t key) {
  return std::bit_cast<double>(key >> 63 == 0 ? ~key : key ^ uint64_t{1} << 63);
}

}  // namespace scull
