#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include "scull/base/thread_team.h"

namespace scull {

/// The exact AUC of any number of rows in bounded memory. Past the bound, sorted runs go to a
/// nameless file in the temporary folder, at four bytes a row, and are merged at the end.
class ExactAuc {
 public:
  explicit ExactAuc(int64_t rows_in_memory = 4 << 20);

  /// `score` is from 0 to 1.
  void add(float score, bool label);

  /// NaN unless both classes occur. Ties count half.
  double value();

 private:
  void spill();

  int64_t rows_in_memory_;
  std::vector<uint32_t> keys_;  // The score's bits, then the label's: they sort as the scores do.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::vector<Range> runs_;  // In keys, within the file.
};

}  // namespace scull
