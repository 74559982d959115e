#include "scull/job/labels_config.h"

#include "scull/job/config_folder.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {

Key labels_file_key() {
  return keys::text(kLabelsFileKey, keys::kOperational, "",
                    "For dssm and multiview-simnet: a file with a label for each row of the test "
                    "data, to measure the [pair order](matching.md#dssm-and-multiview-simnet) by. "
                    "If not given, a `label.txt` "
                    "beside that data's folder; `none` for no file.");
}

std::string read_labels_path(const Settings& settings, const ConfigFolder* folder) {
  std::string path = any_path(settings, kLabelsFileKey);
  if (folder == nullptr || path.empty() || path == kNoLabelsFile) return path;
  return folder->data_path(settings, kLabelsFileKey);
}

}  // namespace scull
