#include "scull/base/text.h"
#include "scull/checkpoint/find_model.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/engine/scorer.h"
#include "scull/graph/passes/freezing.h"
#include "scull/job/scoring_options.h"
#include "scull/remote/any_file_system.h"

namespace scull::cli {
namespace {

Json describe_weights(const Graph& graph, bool tables) {
  Json described = Json::object();
  for (const Weight& weight : graph.weights()) {
    if ((weight.kind == Weight::Kind::kTable) != tables) continue;
    for (const Dim& dim : weight.shape) described[weight.name].push_back(dim.size);
  }
  return described;
}

/// A hashed table shows the rows that it has now.
Json describe_tables(const SavedModel& saved) {
  Json described = describe_weights(saved.manifest().model.graph, true);
  for (const auto& [name, rows] : saved.resident_rows()) described[name][0] = rows;
  return described;
}

Json describe(const SavedModel& saved) {
  const Manifest& manifest = saved.manifest();
  const Graph& graph = manifest.model.graph;
  Json data = Json::array();
  for (const FileFingerprint& file : manifest.data) {
    data.push_back({{"name", file.name}, {"bytes", file.size}, {"checksum", file.checksum}});
  }
  Json lineage{{"settings", manifest.settings}, {"data", data}};
  if (const std::optional<WarmStartRecord>& start = manifest.history.warm_start) {
    lineage["origin"] = {{"source", start->source}, {"digest", start->digest}};
  }
  if (const std::optional<ParentLink>& parent = saved.parent()) {
    lineage["parent"] = {{"name", parent->name}, {"deleted_keys", parent->deleted_keys}};
  }
  const std::string listing = to_string(graph);
  return {{"model", saved.folder()},          {"name", manifest.model.name},
          {"digest", saved.digest()},         {"epochs", manifest.progress.epochs_done},
          {"steps", manifest.progress.steps}, {"rows", manifest.progress.rows},
          {"metrics", manifest.metrics},      {"lineage", lineage},
          {"tables", describe_tables(saved)}, {"weights", describe_weights(graph, false)},
          {"frozen", frozen_weights(graph)},  {"graph", split(trim(listing), '\n')}};
}

std::string outline(const Json& value, const std::string& indent) {
  std::string text;
  for (const auto& [key, item] : value.items()) {
    text += value.is_object() ? fmt::format("{}{}: ", indent, key) : indent;
    const bool is_nested = value.is_object() && item.is_structured() && !item.empty() &&
                           !(item.is_array() && item[0].is_number());
    if (is_nested) {
      text.back() = '\n';
      text += outline(item, indent + "  ");
    } else {
      text += shown(item) + "\n";
    }
  }
  return text;
}

}  // namespace

void inspect(const Arguments& arguments) {
  FileSystem& file_system = any_file_system();
  const SavedModel saved = open_saved_model(file_system, arguments.model);
  saved.verify();
  Context context(file_system, scoring_options("", arguments.overrides).runtime);
  check_probe(context, saved, *load_store(context, saved));
  if (arguments.json) return print_json(describe(saved));
  print_text("All checksums and probe scores are right.\n" + outline(describe(saved), ""));
}

}  // namespace scull::cli
