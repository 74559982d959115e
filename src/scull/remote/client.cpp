#include "scull/remote/client.h"

#include <algorithm>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull::remote {

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

double patience_seconds() { return number_from_environment("SCULL_REMOTE_TIMEOUT").value_or(300); }

std::optional<double> number_from_environment(const char* name) {
  constexpr double kMost = 1e9;
  const std::string text = environment_value(name);
  if (text.empty()) return std::nullopt;
  const double number = parse_real(text).value_or(0);
  if (number > 0) return std::min(number, kMost);
  fail("the variable {} is {}, and must be a number above 0", name, quote(text));
}

}  // namespace scull::remote
