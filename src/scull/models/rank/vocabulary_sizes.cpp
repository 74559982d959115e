#include "scull/models/rank/vocabulary_sizes.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull::rank {

std::vector<VocabularySize> parse_vocabulary_sizes(const Settings::File& file) {
  constexpr int64_t kLargest = 100'000'000'000;
  constexpr size_t kMostSlots = 2000;
  const std::string_view text = without_bom(file.text);
  std::vector<VocabularySize> sizes;
  int64_t number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line);
    if (line.empty()) continue;
    const std::string_view slot = line.substr(0, line.find_first_of(" \t"));
    const int64_t size = parse_integer(trim(line.substr(slot.size()))).value_or(0);
    if (size < 1 || size > kLargest) {
      fail("{}:{}: the line is {}. It must be a slot's name and its largest id, from 1 to {}",
           file.path, number, quote(line), kLargest);
    }
    if (std::ranges::count(sizes, slot, &VocabularySize::slot) > 0) {
      fail("{}:{}: the slot {} has a line already", file.path, number, quote(slot));
    }
    if (sizes.size() == kMostSlots)
      fail("{}:{}: the limit is {} slots", file.path, number, kMostSlots);
    sizes.push_back({std::string(slot), size});
  }
  if (sizes.empty()) fail("{} is empty. It needs a line like `C1 139` for each slot", file.path);
  return sizes;
}

}  // namespace scull::rank
