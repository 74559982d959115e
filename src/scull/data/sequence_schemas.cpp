#include "scull/data/sequence_schemas.h"

namespace scull {

void add_ids(Schema& schema, const std::string& name, uint64_t id_count, int64_t width) {
  schema.add_slot({name, Field::Kind::kIds, width, id_count});
}

void add_list(Schema& schema, const std::string& name, uint64_t id_count) {
  add_ids(schema, name, id_count);
  schema.slots.back().is_list = true;
  schema.fields.push_back({mask_field(name)});
}

Schema labelled_schema(int64_t classes) {
  Schema schema;
  schema.add_slot({"label", Field::Kind::kLabel});
  if (classes != 2) schema.slot_label = numbered_classes(classes);
  return schema;
}

Schema din_schema(uint64_t items, uint64_t categories) {
  Schema schema = labelled_schema();
  add_list(schema, "history", items);
  add_list(schema, "cate", categories);
  add_ids(schema, "target", items);
  add_ids(schema, "target_cate", categories);
  return schema;
}

Schema text_schema(uint64_t words, int64_t classes, int64_t length) {
  Schema schema = labelled_schema(classes);
  length == 0 ? add_list(schema, "text", words) : add_ids(schema, "text", words, length);
  return schema;
}

}  // namespace scull
