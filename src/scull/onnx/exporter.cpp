#include "scull/onnx/exporter.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/engine/import_paddle.h"
#include "scull/graph/passes/fold_cin.h"
#include "scull/graph/passes/fold_numbers.h"
#include "scull/graph/passes/rewrite.h"
#include "scull/models/cutting.h"
#include "scull/models/list_widths.h"
#include "scull/onnx/tables.h"
#include "scull/onnx/translator.h"

namespace scull::onnx {
namespace {

/// Empty if the file's inputs give every field that the output reads.
std::string missing_field(const Graph& graph, const std::string& output, const Fields& fields) {
  const Graph needed = select_outputs(graph, {output});
  for (NodeId id = 0; id < needed.size(); ++id) {
    const Node& node = needed.node(id);
    if (node.is("input") && !fields.has(node.attributes.text("name"))) {
      return node.attributes.text("name");
    }
  }
  return "";
}

/// `score`, and whatever else the model works out for a row without its label.
std::vector<std::string> outputs_of(const ExportContract& contract) {
  const Graph& graph = contract.manifest.model.graph;
  Builder scratch(kOldestOpset, 0);
  const Fields fields(scratch, contract);
  if (const std::string field = missing_field(graph, "score", fields); !field.empty()) {
    fail("the model's score reads {}, which a row to be scored does not have", quote(field));
  }
  std::vector<std::string> names = inference_outputs(contract.manifest.model);
  std::erase_if(
      names, [&](const std::string& name) { return !missing_field(graph, name, fields).empty(); });
  std::sort(names.begin() + 1, names.end());
  return names;
}

Graph scoring_graph(const Model& model, const std::vector<std::string>& outputs) {
  return fold_numbers(fold_cin(select_outputs(model.graph, outputs)));
}

/// The model with lists that are all of different lengths, above `least`.
Model with_odd_widths(const Model& model, int64_t least) {
  std::vector<int64_t> widths = list_widths(model.schema);
  for (int64_t& width : widths) width = ++least;
  return with_list_widths(model, widths);
}

/// The network without weights, and with a stand-in for each field and lookup.
Network outline(const Model& model, const std::vector<std::string>& outputs, int opset) {
  Graph graph = scoring_graph(model, outputs);
  Translator onnx(opset, 0, false, [&](Value source) {
    return onnx.input({std::to_string(source.id()), DataType::kFloat, {onnx.rows()}});
  });
  onnx.translate(graph, outputs);
  return onnx.finish(nullptr);
}

constexpr int64_t kSampleWidth = 64;

/// Whether lists of other lengths give the very same network, which then takes any length.
bool ignores_lengths(const Model& model, const std::vector<std::string>& outputs, int opset) {
  try {
    const Network first = outline(with_odd_widths(model, kSampleWidth), outputs, opset);
    const Network second = outline(with_odd_widths(model, 1), outputs, opset);
    const auto is_same_port = [](const Port& a, const Port& b) { return a.shape == b.shape; };
    return first.operations == second.operations && first.constants == second.constants &&
           std::ranges::equal(first.outputs, second.outputs, is_same_port);
  } catch (const InputError&) {
    return false;
  }
}

ExportContract contract_for(const Manifest& saved, const ExportOptions& options) {
  ExportContract contract{.batch = options.batch, .takes_given_numbers = !options.is_plain};
  Manifest& manifest = contract.manifest;
  manifest.model = saved.model;
  manifest.reader = saved.reader;
  if (is_imported(saved)) mark_as_imported(manifest);
  std::vector<int64_t> widths = list_widths(saved.model.schema);
  if (options.list_width > 0) {
    if (widths.empty()) {
      fail("--max-len is for slots that are lists, and this model has none{}",
           saved.model.schema.features ? ". A feature's max_len is set for training" : "");
    }
    std::ranges::fill(widths, options.list_width);
    manifest.model = with_list_widths(saved.model, widths);
  } else if (!widths.empty() && options.batch == 0 && !options.is_plain) {
    contract.has_free_lists = ignores_lengths(saved.model, outputs_of(contract), options.opset);
  }
  manifest.probe = Batch(manifest.model.schema);
  return contract;
}

std::span<const float> dense_values(const Store& store, const std::string& name) {
  const std::vector<Weight>& all = store.dense_weights();
  const auto weight = std::ranges::find(all, name, &Weight::name);
  SCULL_ASSERT(weight != all.end());
  return {static_cast<const float*>(store.dense(weight - all.begin())),
          static_cast<size_t>(product(weight->shape).size)};
}

}  // namespace

Export export_network(Context& context, const SavedModel& saved, const ExportOptions& options) {
  SCULL_ASSERT(options.opset >= kOldestOpset && options.opset <= kNewestOpset);
  Export result;
  const ExportContract& contract = result.contract = contract_for(saved.manifest(), options);
  const Model& model = contract.manifest.model;
  const std::vector<std::string> outputs = outputs_of(contract);
  // A list of length 1 would let rules leave sums out.
  Graph graph = scoring_graph(
      contract.has_free_lists ? with_odd_widths(model, kSampleWidth) : model, outputs);
  const std::unique_ptr<Store> store =
      make_local_store(model.graph, DType::kFloat32, std::nullopt, context.team);
  saved.load_weights(*store);

  Translator::Sources sources;
  Translator onnx(options.opset, options.batch, options.is_plain, std::ref(sources));
  const Fields fields(onnx, contract);
  Tables tables(onnx, fields, model.schema, *store, options.tables);
  sources = [&](Value node) {
    if (node.node().is("input")) return fields.term(node.attributes().text("name"));
    return tables.look_up(graph.weight(node.attributes().text("table")),
                          node.input(0).attributes().text("name"));
  };
  onnx.translate(graph, outputs);

  result.network = onnx.finish([&](const std::string& name) { return dense_values(*store, name); });
  result.network.name = model.name;
  result.network.metadata = to_metadata(contract);
  result.float_table_bytes = tables.float_bytes();
  result.table_bytes = tables.stored_bytes();
  return result;
}

SavedModel with_rounded_tables(const SavedModel& saved, TableType type) {
  return {saved.folder(), saved.manifest(), [&saved, type](Store& store) {
            saved.load_weights(store);
            if (type != TableType::kFloat32) round_tables(store, type);
          }};
}

}  // namespace scull::onnx
