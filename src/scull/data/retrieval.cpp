#include "scull/data/retrieval.h"

namespace scull {
namespace {

using Kind = Field::Kind;

Schema without_label() {
  Schema schema;
  schema.fields.push_back({"label", Kind::kLabel});
  schema.slot_label.emplace().task = Task::kRetrieval;
  return schema;
}

}  // namespace

Schema pair_schema(uint64_t users, uint64_t items) {
  Schema schema;
  schema.add_slot({"label", Kind::kLabel});
  schema.add_slot({kUserField, Kind::kIds, 1, users});
  schema.add_slot({kItemField, Kind::kIds, 1, items});
  return schema;
}

Schema history_schema(uint64_t items, int64_t length, int64_t later_items) {
  Schema schema = without_label();
  schema.add_slot({kHistoryField, Kind::kIds, length, items}).is_list = true;
  schema.add_slot({kItemField, Kind::kIds, 1, items});
  schema.fields.push_back({mask_field(kHistoryField), Kind::kNumbers, length});
  if (later_items > 0) {
    Slot& later = schema.add_slot({kLaterItemsField, Kind::kIds, later_items, items});
    later.is_list = later.is_optional = true;
  }
  return schema;
}

Schema word_schema(uint64_t words, int64_t given_words) {
  Schema schema = without_label();
  schema.add_slot({kWordField, Kind::kIds, given_words, words});
  schema.add_slot({kContextField, Kind::kIds, 1, words});
  return schema;
}

Schema vector_schema(const std::array<int64_t, 3>& widths, uint64_t items) {
  Schema schema = without_label();
  schema.add_slot({"watch_vec", Kind::kNumbers, widths[0]});
  schema.add_slot({"search_vec", Kind::kNumbers, widths[1]});
  schema.add_slot({"other_feat", Kind::kNumbers, widths[2]});
  schema.add_slot({kItemField, Kind::kIds, 1, items});
  return schema;
}

}  // namespace scull
