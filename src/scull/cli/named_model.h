#pragma once

#include <optional>
#include <string>

#include "scull/cli/commands.h"
#include "scull/job/scoring_options.h"
#include "scull/verify/onnx_file.h"

namespace scull::cli {

/// What `-o` and `--reader` say about scoring the rows at `data` with that model.
ScoringOptions options_for(const Arguments& arguments, const Manifest& manifest,
                           const std::string& data);

/// The MODEL of `eval`, `predict` and `bench`: a saved model or an ONNX file.
class NamedModel {
 public:
  NamedModel(FileSystem& file_system, const Arguments& arguments);

  bool is_onnx() const { return !saved_; }
  const std::string& path() const { return saved_ ? saved_->folder() : arguments_.model; }
  const Manifest& manifest() const { return saved_ ? saved_->manifest() : contract_.manifest; }

  /// Each only for its own kind. The second starts ONNX Runtime.
  const SavedModel& saved() const;
  verify::OnnxFile& onnx(const Runtime& runtime, bool is_timed = false);

 private:
  const Arguments& arguments_;
  std::optional<SavedModel> saved_;
  ExportContract contract_;
  std::optional<verify::OnnxFile> file_;
};

}  // namespace scull::cli
