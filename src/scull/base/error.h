#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace scull {

// The exit statuses of an `Error`, an `InputError` and a `TransientError`.
inline constexpr int kFailed = 1;
inline constexpr int kWrongInput = 2;
inline constexpr int kWorthRetrying = 75;

/// A failure that is neither the user's mistake nor worth retrying.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The config, data or arguments are wrong. The message says where, what was found and what to
/// do.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The same command may succeed later: a full disk, a busy folder, a signal.
class TransientError : public Error {
 public:
  using Error::Error;
};

template <typename Kind = InputError, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace scull

/// Aborts on a fault in Scull itself, in every build type. Never use it for a user's mistake.
#define SCULL_ASSERT(condition) \
  ((condition) ? void() : ::scull::broken_invariant(#condition, __FILE__, __LINE__))
