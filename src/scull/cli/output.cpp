#include "scull/cli/output.h"

#include <fmt/core.h>

#include "scull/base/json_text.h"
#include "scull/base/text.h"
#include "scull/engine/metrics/running_metrics.h"

namespace scull::cli {

void print_text(std::string_view text) {
  local_file_system().create(std::string(kStandardStream))->append(text);
}

void print_json(const Json& result) { print_text(json_text(result, 2) + "\n"); }

std::string shown(const Json& value) {
  const std::string text = json_text(value);
  return value.is_string() ? text.substr(1, text.size() - 2) : text;
}

std::string to_text(std::string_view verb, const Report& report, std::string_view heading) {
  const std::string rejected =
      report.rows_rejected == 0 ? "" : fmt::format(", {} rejected", report.rows_rejected);
  std::string text =
      fmt::format("{}: {} {} rows in {:.2f} s ({:.0f} rows/s){}; {}{}\n",
                  report.model.empty() ? "not saved" : report.model, verb, report.rows,
                  report.seconds, report.rows_per_second(), rejected, heading,
                  report.metrics.empty() ? "no metrics" : to_string(report.metrics));
  for (const Segment& segment : report.segments) {
    text += fmt::format("  {} = {}: {} rows; {}\n", quote(segment.column), quote(segment.value),
                        segment.rows, to_string(segment.metrics));
  }
  return text;
}

}  // namespace scull::cli
