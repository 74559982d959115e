#include "scull/data/division.h"

#include <algorithm>
#include <numeric>

#include "scull/base/random.h"
#include "scull/data/arrow/table.h"
#include "scull/data/byte_stream.h"
#include "scull/data/example_source.h"
#include "scull/data/readers/user_reader.h"

namespace scull {
namespace {

/// A cut lies at least this far into a file, and so behind any header.
constexpr int64_t kHeadBytes = 256 << 10;
/// A share may be longer or shorter by this part of it, if it then ends with a file.
constexpr int64_t kSlack = 50;

std::string read_range(FileSystem& file_system, const DataFile& file, Range bytes) {
  const std::unique_ptr<ReadableFile> opened = file_system.open(file.path);
  opened->seek(bytes.begin);
  std::string text(std::min(bytes.end, file.info.size) - bytes.begin, '\0');
  text.resize(opened->read(text));
  return text;
}

/// Where each share begins among the bytes of all files, and last their total.
std::vector<int64_t> share_starts(const std::vector<int64_t>& file_starts, int shares,
                                  bool keeps_files_whole) {
  const int64_t total = file_starts.back();
  std::vector<int64_t> starts;
  for (int share = 0; share < shares; ++share) {
    const int64_t even = Share{share, shares}.of(total).begin;
    const int64_t nearest =
        std::ranges::min(file_starts, {}, [&](int64_t start) { return std::abs(start - even); });
    const bool is_near = std::abs(nearest - even) <= total / shares / kSlack;
    starts.push_back(keeps_files_whole || is_near ? nearest : even);
  }
  starts.push_back(total);
  return starts;
}

/// The start of the line after `offset`, unless that might lie within a record, or text from there
/// on might be decoded otherwise than from the file's start.
std::optional<int64_t> safe_cut(FileSystem& file_system, const DataFile& file, int64_t offset,
                                bool has_columns) {
  if (offset < kHeadBytes) return std::nullopt;
  const auto reach = static_cast<int64_t>(kLongestLine);
  const int64_t begin = has_columns ? std::max<int64_t>(offset - reach, 0) : offset;
  const std::string text = read_range(file_system, file, {begin, offset + reach});
  const size_t line_end = text.find('\n', offset - begin);
  if (line_end == std::string::npos) return std::nullopt;
  const auto is_delicate = [](char c) { return c == '"' || (c & 0x80) != 0; };
  if (has_columns && std::ranges::any_of(text, is_delicate)) return std::nullopt;
  return begin + static_cast<int64_t>(line_end) + 1;
}

/// Every share of the file comes to the same decision, since each looks at all of its `cuts`.
FilePart part_of(FileSystem& file_system, const LoaderOptions& options, const DataFile& file,
                 const std::vector<int64_t>& cuts, Range ours) {
  const FilePart by_record{FilePart::Kind::kRecords, ours};
  if (are_tables(file_system, {file}) || !ByteStream(file_system, file.path).is_plain() ||
      read_range(file_system, file, {0, 4096}).find('\0') != std::string::npos) {
    return by_record;
  }
  FilePart part{FilePart::Kind::kBytes, ours};
  for (const int64_t cut : cuts) {
    const std::optional<int64_t> start =
        safe_cut(file_system, file, cut, options.schema.features.has_value());
    if (!start) return by_record;
    if (cut == ours.begin) part.bytes.begin = *start;
    if (cut == ours.end) part.bytes.end = *start;
  }
  return part;
}

bool must_be_dealt(const LoaderOptions& options, int shares) {
  // Which rows are held out depends on their numbers among all rows.
  if (options.hold_out.fraction > 0) return true;
  // Examples may be made from several lines, and from draws that go by a line's place.
  if (example_format(options) != nullptr) return true;
  // A row lies in several files.
  if (options.reader.format == kImageFormat || options.reader.format == kParallelFormat)
    return true;
  const auto& user = options.reader.user;
  return user && (std::ssize(options.files) < shares || user->may_be_split == false);
}

class OwnRecords final : public BlockSource {
 public:
  OwnRecords(std::unique_ptr<BlockSource> source, const LoaderOptions& options)
      : source_(std::move(source)), files_(options.files), own_{.rows = Batch(options.schema)} {}

  const ParsedBlock* next() override {
    const ParsedBlock* block = source_->next();
    if (block == nullptr || !files_[block->file].is_divided_by_record()) return block;
    own_.file = block->file;
    own_.lines_before = block->lines_before;
    own_.lines = block->lines;
    own_.damage = block->damage;
    own_.disk_bytes = block->disk_bytes;
    own_.bad_lines = block->bad_lines;
    std::erase_if(own_.bad_lines, [&](const auto& bad) { return !is_ours(bad.line); });
    own_.row_lines.clear();
    chosen_.clear();
    for (int32_t row = 0; row < block->rows.rows; ++row) {
      if (!is_ours(block->row_lines[row])) continue;
      chosen_.push_back(row);
      own_.row_lines.push_back(block->row_lines[row]);
    }
    own_.rows.rows = 0;
    own_.rows.make_room(std::ssize(chosen_));
    own_.rows.copy_after_end(block->rows, chosen_, {});
    own_.rows.rows = std::ssize(chosen_);
    return &own_;
  }

 private:
  /// Multiples of the golden ratio spread the lines evenly over the file's bytes.
  bool is_ours(int64_t line) const {
    const DataFile& file = files_[own_.file];
    const uint64_t phase = static_cast<uint64_t>(own_.lines_before + line) * 0x9e3779b97f4a7c15;
    const auto place = static_cast<int64_t>(static_cast<__uint128_t>(phase) * file.info.size >> 64);
    return place >= file.part.bytes.begin && place < file.part.bytes.end;
  }

  std::unique_ptr<BlockSource> source_;
  const std::vector<DataFile>& files_;
  ParsedBlock own_;
  std::vector<int32_t> chosen_;
};

}  // namespace

LoaderOptions share_of(FileSystem& file_system, LoaderOptions whole, Share share) {
  if (share.count == 1) return whole;
  if (must_be_dealt(whole, share.count)) {
    whole.dealt = share;
    return whole;
  }
  std::vector<int64_t> file_starts{0};
  for (const DataFile& file : whole.files)
    file_starts.push_back(file_starts.back() + file.info.size);
  const std::vector<int64_t> starts =
      share_starts(file_starts, share.count, whole.reader.user != nullptr);

  std::vector<DataFile> files;
  for (size_t index = 0; index < whole.files.size(); ++index) {
    DataFile file = whole.files[index];
    const auto within = [&](int64_t start) {
      return std::clamp<int64_t>(start - file_starts[index], 0, file.info.size);
    };
    const Range ours{within(starts[share.index]), within(starts[share.index + 1])};
    // A user's reader may make rows of a file's name.
    const bool takes_empty =
        file.info.size == 0 && std::cmp_equal(index % share.count, share.index);
    if (ours.size() == 0 && !takes_empty) continue;
    if (ours.size() < file.info.size) {
      std::vector<int64_t> cuts;
      std::ranges::transform(starts, std::back_inserter(cuts), within);
      std::erase_if(cuts, [&](int64_t cut) { return cut == 0 || cut == file.info.size; });
      file.part = part_of(file_system, whole, file, cuts, ours);
    }
    files.push_back(std::move(file));
  }
  whole.files = std::move(files);
  whole.sampling.seed = Random(whole.sampling.seed).fork(share.index).next();
  return whole;
}

std::unique_ptr<BlockSource> with_own_records(std::unique_ptr<BlockSource> source,
                                              const LoaderOptions& options) {
  if (std::ranges::none_of(options.files, &DataFile::is_divided_by_record)) return source;
  return std::make_unique<OwnRecords>(std::move(source), options);
}

int64_t lines_before_part(FileSystem& file_system, const DataFile& file) {
  if (!file.is_cut()) return 0;
  ByteStream earlier(file_system, file.path, Range{0, file.part.bytes.begin});
  std::string buffer(1 << 20, '\0');
  int64_t lines = 0;
  while (const size_t count = earlier.read(buffer)) {
    lines += std::ranges::count(std::string_view(buffer).substr(0, count), '\n');
  }
  return lines;
}

}  // namespace scull
