#pragma once

#include <string>
#include <string_view>

#include "scull/engine/report_json.h"

/// Results, on standard output.
namespace scull::cli {

using Json = nlohmann::ordered_json;

void print_text(std::string_view text);
void print_json(const Json& result);

/// In JSON's form, which keeps control characters from the terminal, but text has no quotes.
std::string shown(const Json& value);

/// One line, such as `out/0: scored 80 rows in 0.1 s (800 rows/s); accuracy 0.7, ...`, and one for
/// each segment. `heading` goes in front of the metrics.
std::string to_text(std::string_view verb, const Report& report, std::string_view heading = "");

}  // namespace scull::cli
