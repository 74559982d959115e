#include "scull/base/stopwatch.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/checkpoint/find_model.h"
#include "scull/cli/commands.h"
#include "scull/cli/export_checks.h"
#include "scull/cli/export_summary.h"
#include "scull/cli/named_model.h"
#include "scull/cli/output.h"
#include "scull/job/remote_config.h"
#include "scull/onnx/draft.h"
#include "scull/onnx/exporter.h"

namespace scull::cli {
namespace {

/// ONNX's checker, ONNX Runtime and ATC work on local files.
void check_is_local(const std::string& path, std::string_view flag) {
  check_url(path, flag);
  if (is_url(path)) fail("{} must be a local path. Copy the result to {} afterwards", flag, path);
}

void check_arguments(FileSystem& file_system, const SavedModel& saved, const Arguments& arguments) {
  const std::string path = canonical_path(arguments.onnx_path);
  if (parent_path(path) == canonical_path(saved.folder()) && is_saved_model_file(base_name(path))) {
    fail("{} is part of the saved model. Give --onnx another name", arguments.onnx_path);
  }
  for (const std::string& data : {arguments.data, arguments.verifying.data}) {
    if (!data.empty() && canonical_path(data) == path) {
      fail("--onnx would replace the data, {}", path);
    }
  }
  if (arguments.data.empty()) return;
  if (arguments.exporting.tables == onnx::TableType::kFloat32) {
    fail("--data measures what --quantize costs, and so needs it. To check the file, use --verify");
  }
  const std::optional<FileInfo> data = file_system.info(arguments.data);
  if (data && data->kind == FileInfo::Kind::kStream) {
    fail("--data is read twice, so {} must be a file and not a stream", arguments.data);
  }
}

}  // namespace

void export_model(const Arguments& arguments) {
  const Stopwatch stopwatch;
  check_is_local(arguments.onnx_path, "--onnx");
  check_is_local(arguments.verifying.kit, "--verify-kit");
  use_remote_overrides(arguments.overrides, arguments.model);
  FileSystem& file_system = any_file_system();
  const SavedModel saved = open_saved_model(file_system, arguments.model);
  check_arguments(file_system, saved, arguments);
  const ScoringOptions scoring = options_for(arguments, saved.manifest(), arguments.data);
  Context context(file_system, scoring.runtime);

  ExportChecks checks(context, arguments);
  onnx::Export exported = onnx::export_network(context, saved, arguments.exporting);
  checks.check_forms(exported);
  onnx::Draft draft(file_system, exported.network, arguments.onnx_path);
  Json result{{"model", saved.folder()},
              {"onnx", arguments.onnx_path},
              {"opset", exported.network.opset},
              {"bytes", draft.bytes()}};
  std::string text =
      fmt::format("{}: {} at opset {}, {}\n", arguments.onnx_path, exported.network.name,
                  exported.network.opset, format_bytes(static_cast<double>(draft.bytes())));
  if (!draft.data_name().empty()) {
    result["external_data"] = draft.data_name();
    text += fmt::format("  The weights are in {}, which must stay beside it.\n", draft.data_name());
  }
  describe_ports(exported, result, text);
  describe_quantization(context, saved, exported, arguments.exporting.tables, scoring.data, result,
                        text);

  checks.verify(saved, exported, draft, result, text);
  draft.commit();
  checks.finish(result, text);
  result["seconds"] = stopwatch.seconds();
  if (arguments.json) return print_json(result);
  print_text(text);
}

}  // namespace scull::cli
