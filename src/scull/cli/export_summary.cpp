#include "scull/cli/export_summary.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/engine/evaluate.h"

namespace scull::cli {
namespace {

Json to_json(const onnx::Port& port) {
  Json shape = Json::array();
  for (const onnx::Port::Size& size : port.shape) {
    std::visit([&](const auto& value) { shape.push_back(value); }, size);
  }
  return {{"name", port.name},
          {"type", port.type == onnx::DataType::kInt64 ? "int64" : "float32"},
          {"shape", shape}};
}

/// Such as `a, b, c, ..., z`.
std::string shortened(std::vector<std::string> names) {
  constexpr size_t kMostShown = 6;
  if (names.size() > kMostShown) {
    names.erase(names.begin() + 3, names.end() - 1);
    names.insert(names.end() - 1, "...");
  }
  return join(names);
}

std::string type_text(const onnx::Port& port) {
  const Json described = to_json(port);
  std::vector<std::string> sizes;
  for (const Json& size : described["shape"]) {
    const std::string text = shown(size);
    sizes.push_back(text.ends_with("_length") ? "any length" : text);
  }
  return fmt::format("{} [{}]", described["type"].get<std::string>(), join(sizes));
}

/// A line for each run of ports of one type.
std::string lines_of(std::string_view heading, const std::vector<onnx::Port>& ports) {
  std::string text;
  std::vector<std::string> names;
  for (size_t index = 0; index < ports.size(); ++index) {
    names.push_back(ports[index].name);
    const std::string type = type_text(ports[index]);
    if (index + 1 < ports.size() && type_text(ports[index + 1]) == type) continue;
    text += fmt::format("  {:<8}{}: {}\n", text.empty() ? heading : "", shortened(names), type);
    names.clear();
  }
  return text;
}

/// When the caller needs Scull's encoder for this input; empty for never.
std::string_view need_for_encoder(const ExportContract& contract, const ExportInput& input) {
  using Kind = ExportInput::Kind;
  const Schema& schema = contract.manifest.model.schema;
  if (!schema.features) return contract.manifest.reader.format == kCriteoRawFormat ? "always" : "";
  if (input.kind == Kind::kGivenNumbers || input.kind == Kind::kWeights) return "";
  const bool is_cross = schema.features->features[input.feature].type == Feature::Type::kCross;
  return input.kind == Kind::kKeys && !is_cross ? "for text" : "always";
}

std::string bytes_text(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

}  // namespace

void describe_ports(const onnx::Export& exported, Json& result, std::string& text) {
  const onnx::Network& network = exported.network;
  const std::vector<ExportInput> inputs = exported.contract.inputs();
  std::map<std::string_view, std::vector<std::string>> by_need;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string_view need = need_for_encoder(exported.contract, inputs[index]);
    Json described = to_json(network.inputs.at(index));
    described["needs_encoder"] = need.empty() ? "never" : need;
    result["inputs"].push_back(std::move(described));
    if (!need.empty()) by_need[need].push_back(inputs[index].name);
  }
  for (const onnx::Port& port : network.outputs) result["outputs"].push_back(to_json(port));
  text += lines_of("inputs", network.inputs) + lines_of("outputs", network.outputs);
  if (by_need.contains("always")) {
    text += fmt::format("  The graph cannot make {} from raw values: use the encoder.\n",
                        shortened(by_need["always"]));
  }
  if (by_need.contains("for text")) {
    text += fmt::format(
        "  Whole numbers go into {} as they are. ONNX cannot hash text: for that, use the "
        "encoder.\n",
        shortened(by_need["for text"]));
  }
  if (!by_need.empty()) text += "  Python and C load the encoder from this same file.\n";
  if (exported.contract.manifest.reader.format == kUserReaderFormat) {
    text += "  The inputs are what your reader yields. The reader is not in the file.\n";
  }
}

void describe_quantization(Context& context, const SavedModel& saved, const onnx::Export& exported,
                           onnx::TableType type, const DataPass& data, Json& result,
                           std::string& text) {
  if (type == onnx::TableType::kFloat32) return;
  const std::string_view name = type == onnx::TableType::kInt8 ? "int8" : "float16";
  Json& summary = result["quantization"] = {{"type", name},
                                            {"float32_table_bytes", exported.float_table_bytes},
                                            {"table_bytes", exported.table_bytes}};
  if (exported.float_table_bytes == 0) {
    return log::warn("--quantize has no effect, since the model has no tables");
  }
  const int64_t saving = exported.float_table_bytes - exported.table_bytes;
  text += fmt::format("  {} tables: {} in place of {} ({:.1f}%), which saves {}\n", name,
                      bytes_text(exported.table_bytes), bytes_text(exported.float_table_bytes),
                      100.0 * static_cast<double>(exported.table_bytes) /
                          static_cast<double>(exported.float_table_bytes),
                      bytes_text(saving));
  if (data.path.empty()) return;

  const MetricValues before = evaluate(context, saved, data).metrics;
  const Report after = evaluate(context, onnx::with_rounded_tables(saved, type), data);
  summary["rows"] = after.rows;
  summary["float32_metrics"] = before;
  summary["metrics"] = after.metrics;
  for (const std::string metric : {"auc", "logloss", "accuracy", "rmse"}) {
    if (!before.contains(metric)) continue;
    const double value = after.metrics.at(metric);
    text += fmt::format("  {} on {} rows: {:.6f} in place of {:.6f} ({:+.6f})\n", metric,
                        after.rows, value, before.at(metric), value - before.at(metric));
  }
}

}  // namespace scull::cli
