#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "scull/engine/report.h"

/// Results, on standard output.
namespace scull::cli {

using Json = nlohmann::ordered_json;

void print_text(std::string_view text);
void print_json(const Json& result);

Json to_json(const Report& report);

/// One line, such as `trained on 80 rows in 0.1 s (800 rows/s); model out/0; accuracy 0.7, ...`.
std::string to_text(std::string_view verb, const Report& report);

}  // namespace scull::cli
