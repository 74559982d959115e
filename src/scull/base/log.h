#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

/// Everything that Scull writes to standard error. Safe to call from any thread.
namespace scull::log {

/// Writes `<date> <time> - <level> - <message>`, the form that PaddleRec's scripts parse.
void write(std::string_view level, std::string_view message);

/// A warning, unless the same one has been given: each pass over some data finds the same faults.
void warn_once(const std::string& message);

/// The terminal's width, or 0 when standard error is not a terminal.
int terminal_columns();

/// Draws one line that stays below the log until it is replaced. Empty text removes it.
void set_status_line(std::string_view text);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write("INFO", fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write("WARNING", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace scull::log
