// Formats whose lines are tokens with colons, separated by blanks:
//   libsvm  `label index:value ...`
//   libffm  `label field:index:value ...`
//   slot    `name:value ...`

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "scull/base/registry.h"
#include "scull/base/text.h"
#include "scull/data/column_format.h"
#include "scull/data/delimited.h"
#include "scull/data/formats/values.h"

namespace scull::formats::sparse_text_format {
namespace {

enum class Dialect : uint8_t { kLibsvm, kLibffm, kSlot };

constexpr std::string_view kLabelColumn = "label";
constexpr std::string_view kAllPairsColumn = "features";

/// Calls `use(column, item)` for everything in the line. Returns false for a comment.
template <typename Use>
bool for_each_item(Dialect dialect, std::string_view line, const Use& use) {
  const bool is_slot = dialect == Dialect::kSlot;
  if (!is_slot) line = line.substr(0, line.find('#'));
  size_t count = 0;
  for (std::string_view token; !(token = next_token(line)).empty(); ++count) {
    if (count > kMostListItems) reject_long_list();
    const auto colons = std::ranges::count(token, ':');
    if (!is_slot && count == 0 && colons == 0) {
      use(kLabelColumn, token);
      continue;
    }
    const std::string_view name = token.substr(0, token.find(':'));
    const std::string_view value = token.substr(std::min(name.size() + 1, token.size()));
    const bool is_pair = !is_slot && name != "qid";
    const int expected = is_pair && dialect == Dialect::kLibffm ? 2 : 1;
    if (is_slot ? colons == 0 : (colons != expected || name.empty() || token.ends_with(':'))) {
      const char* form = expected == 2 ? "field:index:value" : "index:value";
      throw BadRow(fmt::format("the token {} is not of the form {}", quote(token),
                               is_slot ? "slot:value" : form));
    }
    use(name, value);
    if (is_pair) use(kAllPairsColumn, token);
  }
  return count > 0;
}

class SparseReader final : public CellReader {
 public:
  SparseReader(Dialect dialect, const ColumnRequest& request)
      : dialect_(dialect), lists_(request.columns.size()) {
    for (size_t cell = 0; cell < request.columns.size(); ++cell) {
      const ColumnRequest::Wanted& column = request.columns[cell];
      cells_by_name_[column.name] = cell;
      if (dialect == Dialect::kLibsvm && parse_integer(column.name))
        zero_if_absent_.push_back(cell);
    }
  }

  bool read(std::string_view record, std::span<Cell> cells) override {
    static constexpr std::array<char, 9> kZero{'0'};
    lists_.start(cells);
    for (const size_t cell : zero_if_absent_) cells[cell].text = {kZero.data(), 1};
    const bool is_row =
        for_each_item(dialect_, record, [&](std::string_view column, std::string_view item) {
          const auto found = cells_by_name_.find(column);
          if (found != cells_by_name_.end()) lists_.add(found->second, item);
        });
    lists_.finish(cells);
    return is_row;
  }

 private:
  Dialect dialect_;
  ItemLists lists_;
  std::unordered_map<std::string_view, size_t> cells_by_name_;
  std::vector<size_t> zero_if_absent_;
};

template <Dialect kDialect>
void survey(const std::string& path, std::string_view head, const ColumnRequest& request,
            FileLayout& layout) {
  std::unordered_set<std::string_view> seen;
  for (const std::string_view line : split(head, '\n')) {
    try {
      for_each_item(kDialect, trim(line), [&](std::string_view column, std::string_view) {
        if (seen.size() < kMostColumns && seen.insert(column).second) {
          layout.columns.emplace_back(column);
        }
      });
    } catch (const BadRow&) {
      continue;  // It is reported, with its line, when it is read.
    }
  }
  if (kDialect != Dialect::kLibsvm) return check_columns_occur(path, request, layout);
  // Any index may be absent, which makes it 0.
  ColumnRequest named = request;
  std::erase_if(named.columns, [](const auto& column) { return parse_integer(column.name); });
  if (layout.columns.size() > 1) check_columns_occur(path, named, layout);
}

template <Dialect kDialect>
std::unique_ptr<CellReader> make_reader(const ColumnRequest& request) {
  return std::make_unique<SparseReader>(kDialect, request);
}

const Registration<ColumnFormat> kFormats{
    {"libsvm", survey<Dialect::kLibsvm>, make_reader<Dialect::kLibsvm>},
    {"libffm", survey<Dialect::kLibffm>, make_reader<Dialect::kLibffm>},
    {"slot", survey<Dialect::kSlot>, make_reader<Dialect::kSlot>},
};

}  // namespace
}  // namespace scull::formats::sparse_text_format
