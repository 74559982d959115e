#include "scull/checkpoint/manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "scull/base/hash.h"
#include "scull/base/json_text.h"
#include "scull/checkpoint/features_json.h"
#include "scull/checkpoint/model_json.h"

namespace scull {

// Each member's name is its key in the file, so renaming one changes the format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TrainingProgress, epochs_done, steps, rows,
                                                epoch_steps, phase, steps_before_phase, position,
                                                shares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ParentLink, name, checksum, child)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartChecksums, file_bytes, header, tensors)

namespace {

using nlohmann::json;

/// The last member of the object, in a fixed form, so that it can be checked before any parsing.
std::string seal(std::string_view body) {
  return fmt::format(",\n \"checksum\": \"{}\"\n}}\n", Checksum::of(body));
}

json probe_to_json(const Manifest& manifest) {
  json columns = json::array();
  for (const Column& column : manifest.probe.columns) {
    const int64_t count = manifest.probe.rows * column.width;
    columns.push_back(
        column.holds_ids
            ? json(std::vector(column.ids.begin(), column.ids.begin() + count))
            : json(std::vector(column.numbers.begin(), column.numbers.begin() + count)));
  }
  return {{"columns", columns}, {"scores", manifest.probe_scores}};
}

void probe_from_json(const json& saved, Manifest& manifest) {
  const Schema& schema = manifest.model.schema;
  saved.at("scores").get_to(manifest.probe_scores);
  Batch& probe = manifest.probe = Batch(schema);
  probe.rows = std::ssize(manifest.probe_scores) / schema.score_width();
  if (probe.rows * schema.score_width() != std::ssize(manifest.probe_scores)) {
    fail("the probe rows lack scores");
  }
  for (size_t field = 0; field < schema.fields.size(); ++field) {
    Column& column = probe.columns[field];
    const json& values = saved.at("columns").at(field);
    if (column.holds_ids) {
      values.get_to(column.ids);
    } else {
      values.get_to(column.numbers);
    }
    const uint64_t id_count = schema.fields[field].id_count;
    const bool is_list = std::ranges::any_of(
        schema.slots, [&](const Slot& slot) { return slot.is_list && slot.field == field; });
    const auto is_outside = [&](uint64_t id) {
      return id_count > 0 && id >= id_count && !(is_list && id == kNoId);
    };
    if (std::cmp_not_equal(values.size(), probe.rows * column.width) ||
        std::ranges::any_of(column.ids, is_outside)) {
      fail("the probe rows do not fit the schema");
    }
  }
}

Manifest manifest_from_json(const json& saved) {
  if (saved.at("format_version") > kFormatVersion) {
    fail("it was saved by Scull {} in a form that this version does not read. Use a later Scull",
         saved.at("scull_version").dump());
  }
  Manifest manifest{.model = model_from_json(saved.at("model"))};
  saved.at("reader").get_to(manifest.reader);
  saved.at("settings").get_to(manifest.settings);
  saved.at("data").get_to(manifest.data);
  saved.at("progress").get_to(manifest.progress);
  saved.at("parts").get_to(manifest.parts);
  if (const json& parent = saved.at("parent"); !parent.is_null()) {
    saved.at("deleted_keys").get_to(manifest.parent.emplace(parent.get<ParentLink>()).deleted_keys);
  }
  manifest.metrics = metrics_from_json(saved.at("metrics"));
  if (saved.contains("history")) manifest.history = history_from_json(saved.at("history"));
  probe_from_json(saved.at("probe"), manifest);
  if (manifest.reader.hash_buckets < 1) fail("the reader has no hash buckets");
  for (const auto& part : manifest.parts) {
    if (base_name(part.first) != part.first) fail("a part lies outside the model's folder");
  }
  return manifest;
}

}  // namespace

int64_t TrainingProgress::rows_rejected() const {
  int64_t total = position.rows_rejected;
  for (const DataPosition& share : shares) total += share.rows_rejected;
  return total;
}

std::string serialize(const Manifest& manifest) {
  const json saved{{"format_version", kFormatVersion},
                   {"scull_version", SCULL_VERSION},
                   {"parent", manifest.parent ? json(*manifest.parent) : json()},
                   {"deleted_keys", manifest.parent.value_or(ParentLink()).deleted_keys},
                   {"model", model_to_json(manifest.model)},
                   {"reader", manifest.reader},
                   {"settings", manifest.settings},
                   {"data", manifest.data},
                   {"progress", manifest.progress},
                   {"metrics", manifest.metrics},
                   {"history", history_to_json(manifest.history)},
                   {"probe", probe_to_json(manifest)},
                   {"parts", manifest.parts}};
  // File names need not be UTF-8, and are saved only to be shown.
  std::string body = json_text(saved, 1);
  body.resize(body.rfind("\n}"));
  return body + seal(body);
}

bool is_sealed(std::string_view text) {
  const size_t seal_bytes = seal("").size();
  return text.size() >= seal_bytes &&
         text.ends_with(seal(text.substr(0, text.size() - seal_bytes)));
}

Manifest parse_manifest(const std::string& text, const std::string& path) {
  if (!is_sealed(text)) {
    fail("{} is damaged, or was not written by Scull: its checksum is wrong", path);
  }
  try {
    return manifest_from_json(json::parse(text));
  } catch (const json::exception& error) {
    fail("{} cannot be used: {}", path, error.what());
  } catch (const InputError& error) {
    fail("{} cannot be used: {}", path, error.what());
  }
}

}  // namespace scull
