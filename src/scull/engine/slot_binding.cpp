#include "scull/engine/slot_binding.h"

#include <algorithm>
#include <functional>
#include <map>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/declared_slots.h"
#include "scull/data/line_lists.h"
#include "scull/data/readers/reader_source.h"
#include "scull/data/slot_survey.h"
#include "scull/engine/import_paddle.h"
#include "scull/models/list_widths.h"

namespace scull {
namespace {

bool is_needed(const Slot& slot, const LoaderOptions& rows) {
  return slot.field == kLabelField ? rows.needs_label : !slot.is_optional || rows.is_training_data;
}

std::vector<int64_t> wider_of(const Schema& first, const Schema& second) {
  std::vector<int64_t> widths = list_widths(first);
  const std::vector<int64_t> others = list_widths(second);
  for (size_t list = 0; list < std::min(widths.size(), others.size()); ++list) {
    widths[list] = std::max(widths[list], others[list]);
  }
  return widths;
}

/// Decides what becomes of the declared slots that the files never have.
class AbsentSlots {
 public:
  AbsentSlots(const SlotSurvey& survey, LoaderOptions& rows, int64_t padding)
      : survey_(survey), rows_(rows), padding_(padding), undeclared_(survey.slots) {
    for (Slot& slot : rows.schema.slots) {
      if (undeclared_.erase(slot.name) == 0 && is_needed(slot, rows)) absent_.push_back(&slot);
    }
  }

  void resolve(bool may_substitute) {
    if (absent_.empty()) return;
    const std::string occurring = occurring_names();
    if (absent_[0]->field == kLabelField) {
      fail(
          "{}: the label {} never occurs. The slots that do are {}. Name the label first in "
          "dataset.sparse_slots",
          place(), quote(absent_[0]->name), occurring);
    }
    std::vector<std::string> verdicts;
    while (may_substitute && !survey_.has_too_many_names && take_only_fit(verdicts)) {
    }
    if (!has_any_input()) {
      fail(
          "{}: none of the declared slots of ids or numbers occurs. The slots that do are {}. See "
          "dataset.sparse_slots and dataset.dense_slots",
          place(), occurring);
    }
    for (const Slot* slot : absent_) {
      verdicts.push_back(fmt::format("the declared slot {} never occurs, and is padded with {}",
                                     quote(slot->name), padding_));
    }
    log::warn_once(fmt::format("{}: {}. The slots that do occur are {}", place(),
                               join(verdicts, "; "), occurring));
  }

 private:
  std::string place() const {
    return rows_.files[0].path + (rows_.files.size() > 1 ? " and the files after it" : "");
  }

  /// Undeclared ones come first, and `2` before `10`.
  std::string occurring_names() const {
    constexpr size_t kMostShown = 100;
    std::vector<std::string> names;
    names.reserve(survey_.slots.size());
    for (const auto& slot : survey_.slots) names.push_back(slot.first);
    std::ranges::stable_sort(names, {}, [&](const std::string& name) {
      return std::pair(!undeclared_.contains(name), name.size());
    });
    names.resize(std::min(names.size(), kMostShown));
    for (std::string& name : names) name = quote(name);
    return join(names) + (names.size() < survey_.slots.size() ? " and more" : "");
  }

  bool fits(const SlotUse& use, const Slot& slot) const {
    const Field& field = rows_.schema.fields[slot.field];
    const bool has_kind = field.kind == Field::Kind::kIds
                              ? use.are_ids && use.largest_id < field.id_count
                              : use.are_numbers;
    return has_kind && (slot.is_list || (use.fewest == slot.width && use.most == slot.width));
  }

  /// Empty unless exactly one undeclared slot fits.
  std::string only_fit(const Slot& slot) const {
    std::string found;
    for (const auto& [name, use] : undeclared_) {
      if (!fits(use, slot)) continue;
      if (!found.empty()) return "";
      found = name;
    }
    return found;
  }

  /// Renames one absent slot, unless each only fit is also that of another.
  bool take_only_fit(std::vector<std::string>& verdicts) {
    std::map<std::string, std::vector<Slot*>> takers;
    for (Slot* slot : absent_) takers[only_fit(*slot)].push_back(slot);
    for (const auto& [name, slots] : takers) {
      if (name.empty() || slots.size() > 1) continue;
      verdicts.push_back(fmt::format(
          "the declared slot {} never occurs, so {} is used, the one undeclared slot that fits it",
          quote(slots[0]->name), quote(name)));
      slots[0]->name = name;
      undeclared_.erase(name);
      std::erase(absent_, slots[0]);
      return true;
    }
    return false;
  }

  bool has_any_input() const {
    return std::ranges::any_of(rows_.schema.slots, [&](const Slot& slot) {
      return slot.field != kLabelField && survey_.slots.contains(slot.name);
    });
  }

  const SlotSurvey& survey_;
  LoaderOptions& rows_;
  int64_t padding_;
  std::map<std::string, SlotUse> undeclared_;
  std::vector<Slot*> absent_;
};

SlotSurvey survey_for(Context& context, const LoaderOptions& rows) {
  SurveyRequest request{.has_names_last = rows.reader.format == "feasign"};
  for (const Slot& slot : rows.schema.slots) {
    if (slot.name.empty() && is_needed(slot, rows)) {
      fail(
          "{}: dataset.sparse_slots and dataset.dense_slots leave out a slot that only scoring "
          "can do without. Declare them all for training",
          rows.files[0].path);
    }
    request.expected.push_back(slot.name);
    if (is_needed(slot, rows)) request.sought.push_back(slot.name);
    if (slot.is_list) request.reads_everything = true;
  }
  std::vector<DataFile> files = rows.files;
  std::erase_if(files, std::mem_fn(&DataFile::is_stream));
  return survey_slots(context.file_system, context.team, std::move(files), request);
}

void widen_to_longest(const SlotSurvey& survey, Schema& schema) {
  std::vector<int64_t> widths;
  for (const Slot& slot : schema.slots) {
    if (!slot.is_list) continue;
    const auto use = survey.slots.find(slot.name);
    widths.push_back(
        std::max(slot.width, use == survey.slots.end() ? 0 : use->second.longest_list));
  }
  schema = with_list_widths(std::move(schema), widths);
}

/// The cache's key is that of the schema as it was.
void set_list_widths(LoaderOptions& rows, const std::vector<int64_t>& widths) {
  if (widths != list_widths(rows.schema)) rows.cache = {};
  rows.schema = with_list_widths(std::move(rows.schema), widths);
}

}  // namespace

LoaderOptions bind_slots(Context& context, LoaderOptions rows, const Manifest* to_score) {
  if (rows.reader.user) {
    set_list_widths(rows, survey_reader_lists(context.file_system, rows));
    return rows;
  }
  if (const LineLists* lists = Registry<LineLists>::find(rows.reader.format)) {
    std::vector<int64_t> widths = list_widths(rows.schema);
    widen_to_longest_lists(context.file_system, rows.files, *lists, widths);
    set_list_widths(rows, widths);
  }
  std::optional<DeclaredSlots>& declared = rows.reader.slots;
  if (!reads_slots_by_name(rows.schema, rows.reader)) {
    if (declared) {
      log::warn_once(fmt::format(
          "dataset.sparse_slots, dense_slots and padding have no effect {}",
          rows.schema.features ? "with data.features" : "on the format " + rows.reader.format));
    }
    return rows;
  }
  if (!declared && list_widths(rows.schema).empty()) return rows;
  if (declared) rows.schema = as_declared(std::move(rows.schema), *declared);
  const Schema unbound = rows.schema;
  const SlotSurvey survey = survey_for(context, rows);
  // Where there is no slot at all, the parser says better what is wrong.
  if (declared && !survey.slots.empty() && std::ranges::none_of(rows.files, &DataFile::is_stream)) {
    const int64_t padding = declared->padding.value_or(0);
    AbsentSlots(survey, rows, padding).resolve(to_score == nullptr || !is_imported(*to_score));
    declared = declaration_of(rows.schema, padding);
  }
  widen_to_longest(survey, rows.schema);
  if (rows.schema != unbound) rows.cache = {};  // Its key is that of the unbound schema.
  return rows;
}

TrainJob bind_slots(Context& context, TrainJob job) {
  const auto bind = [&](std::vector<DataFile> files, const ReaderChoice& reader, bool is_training) {
    const LoaderOptions rows = bind_slots(context, LoaderOptions{.files = std::move(files),
                                                                 .schema = job.model.schema,
                                                                 .reader = reader.applied_to({}),
                                                                 .is_training_data = is_training});
    job.model = with_list_widths(job.model, list_widths(rows.schema));
    return rows.reader.slots;
  };
  const auto needs_binding = [&](const ReaderChoice& reader) {
    return reader.slots || !list_widths(job.model.schema).empty();
  };
  ValidationData& validation = job.validation_data;
  if (!validation.path.empty() && needs_binding(job.data.reader)) {
    validation.slots =
        bind(job.data.reader.files_at(context.file_system, validation.path), job.data.reader,
             /*is_training=*/false);
  }
  for (int64_t index = 0; index < job.phase_count(); ++index) {
    DataPass& pass = job.phase(index);
    if (!needs_binding(pass.reader)) continue;
    pass.reader.slots = bind(pass.files(context.file_system), pass.reader, /*is_training=*/true);
  }
  return job;
}

void widen_lists(Manifest& state, const Schema& schema) {
  const std::vector<int64_t> widths = wider_of(state.model.schema, schema);
  if (widths == list_widths(state.model.schema)) return;
  state.model = with_list_widths(state.model, widths);
  Batch probe(state.model.schema);
  probe.make_room(probe.rows = state.probe.rows);
  for (size_t field = 0; field < probe.columns.size(); ++field) {
    const Column& from = state.probe.columns[field];
    Column& to = probe.columns[field];
    std::ranges::fill(to.ids, kNoId);
    for (int64_t row = 0; row < probe.rows; ++row) copy_row(from, row, to, row);
  }
  state.probe = std::move(probe);
}

}  // namespace scull
