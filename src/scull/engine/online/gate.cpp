#include "scull/engine/online/gate.h"

#include <cmath>

#include "scull/engine/metrics/running_metrics.h"

namespace scull {

std::string objection(const Gate& gate, const MetricValues& metrics,
                      std::optional<double> published_auc) {
  const double auc = value_in(metrics, "auc");
  if (gate.least_auc && !(auc >= *gate.least_auc)) {
    return fmt::format("the AUC is {:.4f}, and runner.gate.min_auc is {}", auc, *gate.least_auc);
  }
  if (gate.most_auc_drop && !(auc >= published_auc.value_or(0) - *gate.most_auc_drop)) {
    return fmt::format(
        "the AUC is {:.4f}, the last version's was {:.4f}, and runner.gate.max_auc_drop is {}", auc,
        published_auc.value_or(NAN), *gate.most_auc_drop);
  }
  const double calibration = value_in(metrics, "calibration");
  if (gate.most_calibration_error && !(std::abs(calibration - 1) <= *gate.most_calibration_error)) {
    return fmt::format("the calibration is {:.4f}, and runner.gate.max_calibration_error is {}",
                       calibration, *gate.most_calibration_error);
  }
  return "";
}

}  // namespace scull
