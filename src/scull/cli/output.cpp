#include "scull/cli/output.h"

#include <cmath>

#include "scull/base/text.h"

namespace scull::cli {

void print_text(std::string_view text) {
  local_file_system().create(std::string(kStandardStream))->append(text);
}

void print_json(const Json& result) {
  print_text(result.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

Json to_json(const Report& report) {
  return {{"rows", report.rows},       {"rows_rejected", report.rows_rejected},
          {"seconds", report.seconds}, {"rows_per_second", report.rows_per_second()},
          {"model", report.model},     {"metrics", report.metrics}};
}

std::string to_text(std::string_view verb, const Report& report) {
  std::vector<std::string> metrics;
  for (const auto& [name, value] : report.metrics) {
    metrics.push_back(std::isnan(value) ? name + " undefined"
                                        : fmt::format("{} {:.6f}", name, value));
  }
  const std::string rejected =
      report.rows_rejected == 0 ? "" : fmt::format(", {} rejected", report.rows_rejected);
  return fmt::format("{}: {} {} rows in {:.2f} s ({:.0f} rows/s){}; {}\n", report.model, verb,
                     report.rows, report.seconds, report.rows_per_second(), rejected,
                     join(metrics));
}

}  // namespace scull::cli
