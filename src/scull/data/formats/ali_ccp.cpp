// The lines of Alibaba's click and conversion data, as PaddleRec's ESMM reads them: a sample's id,
// its click, its conversion, a cell that is ignored, and then cells `field:id`.

#include <array>
#include <optional>
#include <utility>

#include "scull/data/formats/comma_cells.h"
#include "scull/data/line_lists.h"

namespace scull::formats::ali_ccp_format {
namespace {

constexpr size_t kTasks = 2;
constexpr size_t kLeadingCells = 4;
/// In the model's order. Other fields are skipped.
constexpr std::array<std::string_view, 23> kFields{
    "101", "109_14", "110_14", "127_14", "150_14", "121", "122", "124", "125", "126", "127", "128",
    "129", "205",    "206",    "207",    "210",    "216", "508", "509", "702", "853", "301"};

/// Calls `use(position of the field, id)` for each of the first `fields` fields' cells. Returns the
/// first cell without a colon, at which it stops; or nothing.
template <typename Use>
std::optional<std::string_view> for_each_id(std::string_view line, size_t fields, const Use& use) {
  for (size_t cell = 0; cell < kLeadingCells; ++cell) next_part(line, ',');
  std::string_view name;
  size_t field = kFields.size();
  while (!line.empty()) {
    const std::string_view cell = trim(next_part(line, ','));
    const size_t colon = cell.find(':');
    if (colon == std::string_view::npos) return cell;
    if (cell.substr(0, colon) != name) {
      name = cell.substr(0, colon);
      field = std::ranges::find(kFields, name) - kFields.begin();
    }
    if (field < std::min(fields, kFields.size())) use(field, cell.substr(colon + 1));
  }
  return std::nullopt;
}

class AliCcpParser final : public RowParser {
 public:
  AliCcpParser(const Schema& schema, bool needs_label)
      : schema_(schema), needs_label_(needs_label), counts_(schema.slots.size() - kTasks) {}

  void parse(std::string_view line, Batch& batch) override {
    line = trim(line);
    if (std::cmp_less(std::ranges::count(line, ',') + 1, kLeadingCells)) {
      throw BadRow("the line must start with an id, a click, a conversion and one more cell");
    }
    for (size_t task = 0; task < kTasks; ++task) {
      const std::string_view cell = cell_at(line, static_cast<int64_t>(task) + 1);
      batch.columns[kLabelField].numbers[batch.rows * kTasks + task] =
          needs_label_ ? parse_task_label(cell, schema_.slots[task].name) : 0;
    }
    for (size_t field = 0; field < counts_.size(); ++field) {
      const std::span<uint64_t> ids = ids_of(field, batch);
      std::ranges::fill(ids, slot_of(field).is_list ? kNoId : 0);
      ids[0] = counts_[field] = 0;
    }
    const auto stray = for_each_id(
        line, counts_.size(), [&](size_t field, std::string_view id) { store(field, id, batch); });
    if (stray) throw BadRow(fmt::format("the cell {} is not of the form field:id", quote(*stray)));
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    if (column == "id") return std::string(cell_at(line, 0));
    for (size_t task = 0; task < kTasks; ++task) {
      if (column != schema_.slots[task].name) continue;
      return std::string(cell_at(line, static_cast<int64_t>(task) + 1));
    }
    if (std::ranges::count(kFields, column) == 0) {
      throw BadRow(fmt::format("there is no column {}. Name id, {}, or a field such as 101",
                               quote(column), join(schema_.label().score_names())));
    }
    std::vector<std::string> ids;
    for_each_id(line, kFields.size(), [&](size_t field, std::string_view id) {
      if (kFields[field] == column) ids.emplace_back(id);
    });
    return join(ids, " ");
  }

 private:
  const Slot& slot_of(size_t field) const { return schema_.slots[kTasks + field]; }

  std::span<uint64_t> ids_of(size_t field, Batch& batch) const {
    const Slot& slot = slot_of(field);
    Column& column = batch.columns[slot.field];
    return std::span(column.ids).subspan(batch.rows * column.width + slot.offset, slot.width);
  }

  /// A slot of fixed width keeps its first ids.
  void store(size_t field, std::string_view id, Batch& batch) {
    const Slot& slot = slot_of(field);
    if (std::cmp_less(counts_[field], slot.width)) {
      ids_of(field, batch)[counts_[field]++] =
          parse_id(id, schema_.fields[slot.field].id_count, kFields[field]);
    } else if (slot.is_list) {
      reject_full_list(kFields[field], slot.width);
    }
  }

  Schema schema_;
  bool needs_label_;
  std::vector<size_t> counts_;
};

std::unique_ptr<RowParser> make_parser(const Schema& schema, const ReaderSpec& /*reader*/,
                                       bool needs_label) {
  const auto holds_ids = [&](const Slot& slot) {
    return schema.fields[slot.field].kind == Field::Kind::kIds;
  };
  if (schema.label().tasks.size() != kTasks || schema.slots.size() <= kTasks ||
      !std::all_of(schema.slots.begin() + kTasks, schema.slots.end(), holds_ids)) {
    fail("the format ali-ccp gives a click, a conversion and fields of ids, which only esmm reads");
  }
  if (schema.slots.size() > kTasks + kFields.size()) {
    fail("the format ali-ccp has {} fields, and hyper_parameters.num_field is {}", kFields.size(),
         schema.slots.size() - kTasks);
  }
  return std::make_unique<AliCcpParser>(schema, needs_label);
}

void measure_lists(std::string_view line, std::span<int64_t> lengths) {
  for_each_id(trim(line), lengths.size(),
              [&](size_t field, std::string_view) { ++lengths[field]; });
}

const Registration<Format> kFormat{{.name = "ali-ccp", .make_parser = make_parser}};
const Registration<LineLists> kLists{{.name = "ali-ccp", .measure = measure_lists}};

}  // namespace
}  // namespace scull::formats::ali_ccp_format
