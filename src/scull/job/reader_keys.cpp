#include <algorithm>

#include "scull/job/key_builders.h"
#include "scull/job/reader_config.h"

namespace scull {

using namespace keys;  // NOLINT(google-build-using-namespace): this file is all keys

std::vector<Key> loader_keys() {
  return {
      choice("runner.loader", kOperational, "auto", "auto inline thread process",
             "How a [user's reader](readers.md) runs: while the step waits, ahead of it, or in "
             "several processes. `auto` picks by measuring. It never changes the weights."),
      integer("runner.num_workers", kOperational, "0", {0, 256},
              "The processes of `loader: process`; with 0, one per core that does not compute. "
              "With `auto`, the most that it may pick."),
      real("runner.reader_timeout", kOperational, "300", {0.01, 1e9},
           "A user's reader that gives nothing for this many seconds ends the run."),
      choice("runner.split_reader", kOperational, "auto", "auto true false",
             "Whether a Python reader may be given one file, or some lines, at a time. `auto` "
             "allows it unless the reader is seen to keep state."),
  };
}

std::vector<Key> pipe_keys() {
  return {
      text("runner.pipe_command", kOperational, "",
           "A shell command that turns each data file into Paddle's wire format. It is not used "
           "where `reader_type` is given as `DataLoader`."),
      flag("runner.parse_ins_id", kOperational, "false",
           "Each of the command's samples starts with an id, which `--keep ins_id` names."),
      flag("runner.parse_content", kOperational, "false",
           "Each has a text before the model's inputs, which `--keep content` names."),
      text("runner.infer_reader_type", kOperational, "",
           "With `QueueDataset`, the command also reads the test data where `infer_reader_path` "
           "names a file."),
  };
}

bool is_loader_key(std::string_view name) {
  return std::ranges::count(loader_keys(), name, &Key::name) > 0 ||
         std::ranges::count(pipe_keys(), name, &Key::name) > 0;
}

bool is_dataset_type(std::string_view type) {
  return type == "queuedataset" || type == "inmemorydataset";
}

LoaderChoice read_loader_choice(const Settings& settings) {
  constexpr std::array<std::string_view, 4> kModes{"auto", "inline", "thread", "process"};
  const auto* mode = std::ranges::find(kModes, settings.text("runner.loader"));
  return {static_cast<LoaderChoice::Mode>(mode - kModes.begin()),
          static_cast<int>(settings.integer("runner.num_workers")),
          settings.real("runner.reader_timeout")};
}

}  // namespace scull
