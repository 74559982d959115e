#pragma once

#include <gmock/gmock.h>

#include "scull/base/error.h"

namespace scull::test {

/// Matches a function that throws an `InputError` whose message holds all of `parts`.
template <typename... Parts>
auto refuses(const Parts&... parts) {
  return testing::ThrowsMessage<InputError>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace scull::test
