#include "scull/base/log.h"
#include "scull/cli/commands.h"
#include "scull/cli/named_model.h"
#include "scull/cli/output.h"
#include "scull/job/remote_config.h"

namespace scull::cli {

void predict(const Arguments& arguments) {
  const bool to_file = arguments.predict.out != kStandardStream;
  if (arguments.json && !to_file)
    fail("--json needs --out, since the scores take up standard output");
  use_remote_overrides(arguments.overrides, arguments.model);
  FileSystem& file_system = any_file_system();
  NamedModel model(file_system, arguments);
  const ScoringOptions options = options_for(arguments, model.manifest(), arguments.data);
  Context context(file_system, options.runtime);
  const Report report =
      model.is_onnx()
          ? model.onnx(options.runtime).predict(context, options.data, arguments.predict)
          : scull::predict(context, model.saved(), options.data, arguments.predict);
  if (to_file) log::info("wrote {} scores to {}", report.rows, arguments.predict.out);
  if (arguments.json) print_json(to_json(report));
}

}  // namespace scull::cli
