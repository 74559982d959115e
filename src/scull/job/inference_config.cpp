#include "scull/job/inference_config.h"

#include <algorithm>
#include <array>

#include "scull/base/text.h"
#include "scull/data/declared_slots.h"
#include "scull/job/key_values.h"
#include "scull/models/catalogue.h"
#include "scull/models/cutting.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

/// Whether the name is `prefix` and then a number from `first` to `last`.
bool is_numbered(std::string_view name, std::string_view prefix, int64_t first, int64_t last) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  const std::optional<int64_t> number = parse_integer(name);
  return number && std::to_string(*number) == name && *number >= first && *number <= last;
}

/// Paddle names an operator's result `sigmoid_0.tmp_0`, and that of arithmetic `tmp_3`.
bool is_generated(std::string_view name) {
  return is_numbered(name.substr(name.rfind('.') + 1), "tmp_", 0, INT64_MAX);
}

/// As PaddleRec's own configs, and the callers of its exported models, name inputs.
bool is_stock_feed(std::string_view name) {
  constexpr std::array<std::string_view, 10> kNames{
      "dense_input", "dense_inputs", "input",      "query",       "doc_pos",
      "watch_vec",   "search_vec",   "other_feat", "src_wordseq", "dst_wordseq"};
  return std::ranges::count(kNames, name) > 0 || is_numbered(name, "", 1, 26) ||
         is_numbered(name, "C", 1, 26) || is_numbered(name, "sparse_inputs_", 0, 25) ||
         is_numbered(name, "field_", 0, 22);
}

std::string quoted(Names names) {
  for (std::string& name : names) name = quote(name);
  return join(names);
}

/// The one of `valid` that a name at some position of its list stands for.
const std::string& resolve(const Settings& settings, std::string_view key, const std::string& name,
                           size_t position, const Names& valid) {
  if (const auto found = std::ranges::find(valid, name); found != valid.end()) return *found;
  const bool is_feed = key == kFeedNames;
  const std::string_view kind = is_feed ? "input" : "output";
  if (!(is_feed ? is_stock_feed(name) : is_generated(name))) {
    fail("{} names {}, which is no {} of the model. The valid names are {}", settings.where(key),
         quote(name), kind, quoted(valid));
  }
  if (position >= valid.size()) {
    fail("{} names {}, which stands for {} number {}, and the model has {}. The valid names are {}",
         settings.where(key), quote(name), kind, position + 1, valid.size(), quoted(valid));
  }
  return valid[position];
}

struct Inputs {
  /// In Paddle's order: features as they are declared, or slots of ids and then those of numbers.
  Names all;
  Names needed;
  std::string label;
};

Inputs inputs_of(const TrainJob& job, const Names& outputs) {
  const ReaderSpec reader = job.data.reader.applied_to({});
  Schema schema = job.model.schema;
  if (reader.slots && reads_slots_by_name(schema, reader)) {
    schema = as_declared(std::move(schema), *reader.slots);
  }
  const std::vector<bool> is_needed = slots_needed(job.model, outputs);
  Inputs inputs;
  const auto add = [&](size_t slot) {
    inputs.all.push_back(schema.slots[slot].name);
    if (is_needed[slot]) inputs.needed.push_back(schema.slots[slot].name);
  };
  if (schema.slots[0].field == kLabelField) inputs.label = schema.slots[0].name;
  if (schema.features) {
    for (const Feature& feature : schema.features->features) {
      if (feature.type == Feature::Type::kCross) continue;
      add(std::ranges::find(schema.slots, schema.field_index(feature.field()), &Slot::field) -
          schema.slots.begin());
    }
    return inputs;
  }
  for (const Field::Kind kind : {Field::Kind::kIds, Field::Kind::kNumbers}) {
    for (size_t index = 0; index < schema.slots.size(); ++index) {
      const Slot& slot = schema.slots[index];
      if (schema.fields[slot.field].kind == kind && !slot.name.empty()) add(index);
    }
  }
  return inputs;
}

void check_feeds(const Settings& settings, const TrainJob& job, const Names& outputs) {
  const Names feeds = listed_names(settings, kFeedNames);
  if (feeds.empty()) return;
  Inputs inputs = inputs_of(job, outputs);
  size_t position = 0;
  for (const std::string& name : feeds) {
    const bool is_label = name == inputs.label || name == "label";
    if (is_label && std::ranges::count(inputs.all, name) == 0) continue;
    std::erase(inputs.needed, resolve(settings, kFeedNames, name, position++, inputs.all));
  }
  if (inputs.needed.empty()) return;
  fail("{} leaves out {}, without which there is no {}. Add {}", settings.where(kFeedNames),
       quoted(inputs.needed), join(outputs, " and no "), inputs.needed.size() > 1 ? "them" : "it");
}

}  // namespace

Names read_inference_outputs(const Settings& settings, const TrainJob& job) {
  const Names valid = inference_outputs(job.model);
  const Names fetches = listed_names(settings, kFetchNames);
  Names outputs;
  for (size_t position = 0; position < fetches.size(); ++position) {
    // PaddleRec has an output for each task, and they are all in `score`.
    const bool is_of_task = position < job.model.schema.label().tasks.size();
    const std::string& output =
        resolve(settings, kFetchNames, fetches[position], is_of_task ? 0 : position, valid);
    if (std::ranges::count(outputs, output) == 0) outputs.push_back(output);
  }
  if (outputs.empty()) outputs.push_back(valid[0]);
  if (job.model.schema.label().task == Task::kRetrieval) {
    // It keeps all its outputs, and is of use without an item to score.
    check_feeds(settings, job, {kUserVector});
    return {valid[0]};
  }
  check_feeds(settings, job, outputs);
  return outputs;
}

}  // namespace scull
