#include "scull/base/error.h"

#include <cstdio>
#include <cstdlib>

namespace scull {

void broken_invariant(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: internal error, please report it: {}\n", file, line, condition);
  std::abort();
}

}  // namespace scull
