#include "scull/job/supervision_config.h"

#include "scull/job/key_builders.h"

namespace scull {

std::vector<Key> supervision_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  return {
      flag("runner.use_visual", kUnavailable, "", "training curves for a dashboard"),
      text("runner.early_stopping", kUnavailable, "", "validation during training"),
  };
}

Supervision read_supervision(const Settings& /*settings*/, bool /*has_validation*/) { return {}; }

Breakdown read_breakdown(const Settings& /*settings*/) { return {}; }

}  // namespace scull
