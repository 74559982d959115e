#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace scull {

/// Recognises PaddleRec's own Python files, so that Scull stands in for those and for no others.
class StockFiles {
 public:
  /// `table` has a header, then lines of: path, digest and releases, separated by tabs. A digest is
  /// the first 16 hexadecimal digits of the SHA-256 of the file without its carriage returns.
  explicit StockFiles(std::string_view table);

  /// From stock-files.tsv.
  static const StockFiles& built_in();

  /// The paths, within PaddleRec, of the files with this content.
  std::vector<std::string> paths_of(std::string content) const;

 private:
  std::string table_;
};

}  // namespace scull
