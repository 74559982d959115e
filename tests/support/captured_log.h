#pragma once

#include <gtest/gtest.h>

#include <string>

namespace scull::test {

/// Keeps what is written to standard error while it lives. There can be only one at a time.
class CapturedLog {
 public:
  CapturedLog() { testing::internal::CaptureStderr(); }
  ~CapturedLog() { testing::internal::GetCapturedStderr(); }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;

  /// What has been written since the last call.
  std::string take() {  // NOLINT(readability-convert-member-functions-to-static): needs a capture
    std::string text = testing::internal::GetCapturedStderr();
    testing::internal::CaptureStderr();
    return text;
  }
};

}  // namespace scull::test
