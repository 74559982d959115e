#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/data/features.h"

namespace scull {

/// One input of a model: `width` values per row.
struct Field {
  enum class Kind : uint8_t { kLabel, kIds, kNumbers };

  std::string name;
  Kind kind = Kind::kNumbers;
  int64_t width = 1;
  /// For ids: all of them are below this. 0 allows any.
  uint64_t id_count = 0;

  bool operator==(const Field&) const = default;
};

/// A name in the data files, and the part of a field that its values fill.
struct Slot {
  std::string name;
  size_t field = 0;
  int64_t offset = 0;
  int64_t width = 1;
  /// Whether a row may have any number of ids up to `width`. A list is a whole field, filled up
  /// with `kNoId`. If there is a field `mask_field(field)`, it holds 1 for each id and 0 for the
  /// rest.
  bool is_list = false;
  /// Whether scoring can do without it.
  bool is_optional = false;
  /// For a list: whether readers give the id 0 for none, which then becomes `kNoId`.
  bool zero_is_padding = false;

  bool operator==(const Slot&) const = default;
};

inline constexpr uint64_t kNoId = UINT64_MAX;
inline std::string mask_field(const std::string& field) { return "mask:" + field; }

/// What a row consists of. Field 0 is the label; its slot comes first, and without one it stays 0.
/// Several tasks have a value and a slot each. The slots cover the other fields exactly, but for
/// masks.
struct Schema {
  std::vector<Field> fields;
  std::vector<Slot> slots;
  /// Set where the rows are encoded from a user's columns.
  std::optional<FeatureSet> features;
  /// Without features: what the label is, unless `label` can tell from the slots.
  std::optional<Label> slot_label;

  /// Adds a field, and a slot of the same name that fills it.
  Slot& add_slot(Field field);

  /// The schema must have features.
  const FeatureSet& feature_set() const;
  /// What one encoded row takes.
  int64_t row_bytes() const;
  /// Without features or a `slot_label`, that of a click model; or, if no slot fills it, of a
  /// matching task.
  const Label& label() const;
  /// The numbers that a row is scored with: one, or one per class or task.
  int64_t score_width() const;
  std::optional<size_t> find_field(std::string_view name) const;

  /// Throws an `InputError` if there is no such field.
  size_t field_index(std::string_view name) const;

  bool operator==(const Schema&) const = default;
};

inline constexpr size_t kLabelField = 0;
/// The names of the fields that a schema has if its label names such columns. A time is held as an
/// id that sorts as the time does.
inline constexpr std::string_view kWeightField = "weight";
inline constexpr std::string_view kTimeField = "time";

/// The label, weight and time, and then each feature's fields. Each field is one slot, which is
/// named after its feature, so the two slots of a list have one name. A width that is not fitted
/// yet counts as 1.
Schema schema_of(FeatureSet features);

/// A multi-class label whose classes are called by their numbers from 0.
Label numbered_classes(int64_t count);

/// Only the label's field and its slots, which are named after the tasks.
Schema multitask_slot_schema(const std::vector<std::string>& task_names);

/// The width of each slot that is a list, in order.
std::vector<int64_t> list_widths(const Schema& schema);
Schema with_list_widths(Schema schema, const std::vector<int64_t>& widths);

/// Fields `label`, `ids` and `numbers`, from the slots `click`, `1` to `id_slots`, and
/// `dense_feature`.
Schema criteo_slot_schema(int64_t id_slots, uint64_t id_count, int64_t numbers);

/// Fields `label`, `ids` and `numbers`, from the slots `label`, `feat_idx` and `feat_value`.
Schema feat_slot_schema(int64_t width, uint64_t id_count);

}  // namespace scull
