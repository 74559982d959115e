#include "scull/data/first_look.h"

namespace scull {

BlockReader::Options column_reading(const ColumnFormat& format, const ColumnRequest& request) {
  BlockReader::Options reading{.text = {true, request.options.encoding.value_or("")}};
  reading.survey = [&](const std::string& path, std::string_view head, FileLayout& layout) {
    format.survey(path, head, request, layout);
  };
  return reading;
}

FileLayout first_layout(FileSystem& file_system, const std::vector<DataFile>& files,
                        const ColumnFormat& format, const ColumnRequest& request) {
  BlockReader reader(file_system, files, column_reading(format, request));
  for (TextBlock block; reader.next(block);) {
    if (!block.layout->columns.empty()) return *block.layout;
    const std::string& path = files[block.file].path;
    if (!block.damage.empty()) fail("{}: {}", path, block.damage);
    if (block.is_overlong_line)
      fail("{}: a line is longer than the limit of {} bytes", path, kLongestLine);
  }
  fail("{}: there is no row that can be read as {}", files[0].path, format.name);
}

}  // namespace scull
