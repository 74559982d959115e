#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "scull/base/random.h"

namespace scull {

/// Unlike `std::shuffle`, it gives the same order with every standard library.
template <typename T>
void shuffle_in_place(std::vector<T>& items, Random random) {
  for (size_t left = items.size(); left > 1; --left) {
    std::swap(items[left - 1], items[random.below(left)]);
  }
}

}  // namespace scull
