#include "scull/data/line_lists.h"

#include <algorithm>
#include <functional>

#include "scull/base/interruption.h"
#include "scull/base/text.h"
#include "scull/data/block_reader.h"
#include "scull/data/features.h"

namespace scull {

void widen_to_longest_lists(FileSystem& file_system, std::vector<DataFile> files,
                            const LineLists& format, std::span<int64_t> widths) {
  if (widths.empty()) return;
  std::erase_if(files, std::mem_fn(&DataFile::is_stream));
  std::vector<int64_t> lengths(widths.size());
  BlockReader reader(file_system, std::move(files), {});
  for (TextBlock block; reader.next(block);) {
    check_interruption();
    for (const std::string_view line : split(block.text, '\n')) {
      std::ranges::fill(lengths, 0);
      format.measure(line, lengths);
      for (size_t list = 0; list < widths.size(); ++list) {
        if (lengths[list] <= kWidestFeature) widths[list] = std::max(widths[list], lengths[list]);
      }
    }
  }
}

}  // namespace scull
