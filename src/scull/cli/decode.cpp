#include "scull/engine/decoding/decode.h"

#include "scull/base/log.h"
#include "scull/checkpoint/find_model.h"
#include "scull/cli/commands.h"
#include "scull/cli/named_model.h"
#include "scull/cli/output.h"
#include "scull/job/remote_config.h"

namespace scull::cli {

void decode_rows(const Arguments& arguments) {
  const bool to_file = arguments.predict.out != kStandardStream;
  if (arguments.json && !to_file) {
    fail("--json needs --out, since the sequences take up standard output");
  }
  use_remote_overrides(arguments.overrides, arguments.model);
  const SavedModel saved = open_saved_model(any_file_system(), arguments.model);
  const ScoringOptions options = options_for(arguments, saved.manifest(), arguments.data);
  Context context(any_file_system(), options.runtime);
  const Report report = decode(context, saved, options.data, arguments.beam, arguments.predict);
  if (to_file) log::info("wrote {} sequences to {}", report.rows, arguments.predict.out);
  if (arguments.json) print_json(to_json(report));
}

}  // namespace scull::cli
