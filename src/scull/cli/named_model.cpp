#include "scull/cli/named_model.h"

#include "scull/base/log.h"
#include "scull/checkpoint/find_model.h"

namespace scull::cli {

ScoringOptions options_for(const Arguments& arguments, const Manifest& manifest,
                           const std::string& data) {
  return scoring_options(data, arguments.overrides, {arguments.reader, manifest.model.name});
}

NamedModel::NamedModel(FileSystem& file_system, const Arguments& arguments)
    : arguments_(arguments) {
  if (verify::is_onnx_file(file_system, arguments.model)) {
    contract_ = verify::contract_of(file_system, arguments.model);
    return;
  }
  if (!arguments.provider.empty()) {
    fail("--provider is for an .onnx file, and {} is not one", arguments.model);
  }
  saved_.emplace(open_saved_model(file_system, arguments.model));
}

const SavedModel& NamedModel::saved() const {
  SCULL_ASSERT(saved_.has_value());
  return *saved_;
}

verify::OnnxFile& NamedModel::onnx(const Runtime& runtime, bool is_timed) {
  SCULL_ASSERT(is_onnx());
  if (runtime.precision != Precision::kFloat32) {
    log::warn("runner.precision has no effect on an ONNX file");
  }
  return file_.emplace(path(), contract_, arguments_.provider, runtime.threads, is_timed);
}

}  // namespace scull::cli
