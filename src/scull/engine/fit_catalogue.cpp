#include "scull/engine/fit_catalogue.h"

#include <algorithm>
#include <unordered_map>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/engine/training_rows.h"
#include "scull/models/catalogue.h"

namespace scull {
namespace {

/// Calls `use` with each id that the training rows have in those fields.
void for_each_id(Context& context, const TrainJob& job, const Model& model,
                 const std::vector<std::string>& fields, const std::function<void(uint64_t)>& use) {
  for (int64_t phase = 0; phase < job.phase_count(); ++phase) {
    LoaderOptions rows = training_rows(context.file_system, job, model, 0, phase);
    rows.sampling = {};
    rows.cache = {};
    Loader loader(context.file_system, context.team, rows);
    for (Batch batch = loader.make_batch(); loader.next(batch);) {
      for (const std::string& field : fields) {
        const Column& column = batch.columns[model.schema.field_index(field)];
        std::ranges::for_each(std::span(column.ids).first(batch.rows * column.width), use);
      }
    }
  }
}

std::vector<uint64_t> list_items(Context& context, const TrainJob& job, const Model& model,
                                 const Vocabulary& table) {
  log::info("listing the items of {}", job.data.path);
  std::vector<std::string> fields;
  for (const Feature& feature : model.schema.feature_set().features) {
    if (feature.vocabulary == table.name) fields.push_back(feature.field());
  }
  std::unordered_map<uint64_t, int64_t> counts;
  for_each_id(context, job, model, fields, [&](uint64_t key) {
    if (key != Vocabulary::kPaddingKey && key != Vocabulary::kMissingKey) ++counts[key];
  });
  std::vector<std::pair<int64_t, uint64_t>> order;
  for (const auto& [key, count] : counts) {
    if (count >= table.growth.min_count) order.emplace_back(-count, key);
  }
  if (order.size() < 2) {
    fail("{}: the table {} has {} items to choose among, and needs at least 2", job.data.path,
         quote(table.name), order.size());
  }
  std::ranges::sort(order);
  std::vector<uint64_t> keys(order.size());
  std::ranges::transform(order, keys.begin(), [](const auto& entry) { return entry.second; });
  return keys;
}

/// Null unless that model has a list of ids under this name.
const Vocabulary* listed_in(const Model* model, const std::string& name) {
  if (model == nullptr || !model->schema.features) return nullptr;
  const std::vector<Vocabulary>& all = model->schema.features->vocabularies;
  const auto found = std::ranges::find(all, name, &Vocabulary::name);
  return found == all.end() || found->keys.empty() ? nullptr : &*found;
}

Model with_listed_items(Context& context, const TrainJob& job, const Model& model,
                        const Model* earlier) {
  FeatureSet set = model.schema.feature_set();
  const auto item = std::ranges::find(set.features, model.catalogue->item_field, &Feature::field);
  Vocabulary& table = *std::ranges::find(set.vocabularies, item->vocabulary, &Vocabulary::name);
  if (table.growth.max_idle_steps > 0 || table.growth.max_bytes > 0) {
    fail("{} keeps every item of the table {}. Remove its max_idle_steps and memory_budget",
         model.name, quote(table.name));
  }
  if (const Vocabulary* old = listed_in(earlier, table.name)) {
    log::warn("the table {} keeps the {} items of the earlier model, and any others are unseen",
              quote(table.name), old->size);
    table.keys = old->keys;
  } else {
    table.keys = list_items(context, job, model, table);
  }
  table.size = std::ssize(table.keys);
  table.growth = {};
  return job.build_model(std::move(set));
}

}  // namespace

Model fit_catalogue(Context& context, const TrainJob& job, Model model, const Model* earlier) {
  if (drawn::rivals_shape(model.graph).empty()) return model;
  if (model.catalogue->size == 0) model = with_listed_items(context, job, model, earlier);
  Catalogue items = *model.catalogue;
  if (items.draw != Catalogue::Draw::kPopularity || !items.counts.empty()) return model;

  log::info("counting the items of {}", job.data.path);
  std::vector<std::string> fields{items.item_field};
  if (items.trains_every_position) fields.push_back(items.history_field);
  items.counts.resize(items.size);
  for_each_id(context, job, model, fields, [&](uint64_t id) {
    if (items.has(id)) ++items.counts[id - items.first];
  });
  if (std::ranges::max(items.counts) == 0) fail("{}: there is no item to train on", job.data.path);
  model.catalogue = std::make_shared<const Catalogue>(std::move(items));
  return model;
}

}  // namespace scull
