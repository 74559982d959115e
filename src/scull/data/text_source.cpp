#include "scull/data/text_source.h"

#include <algorithm>
#include <utility>

#include "scull/base/registry.h"
#include "scull/base/text.h"
#include "scull/data/block_prefetcher.h"
#include "scull/data/column_parser.h"
#include "scull/data/delimited.h"
#include "scull/data/formats/parallel.h"

namespace scull {
namespace {

// Enough to parse tens of millions of rows a second; more would only hold more memory.
constexpr int kMostParsers = 16;

class TextSource final : public BlockSource {
 public:
  TextSource(FileSystem& file_system, ThreadTeam& team, const LoaderOptions& options,
             const DataPosition& start)
      : options_(options),
        team_(team),
        columns_(options.schema.features ? std::make_unique<ColumnParsing>(options) : nullptr),
        chunks_(std::min(team.size(), kMostParsers)),
        reader_(file_system, options.files, reader_options(file_system, start)),
        has_sample_(start.file > 0 || start.line > 0) {
    const Format* format = Registry<Format>::find(options.reader.format);
    if (!columns_ && format == nullptr) {
      fail("the data format {} needs a model with data.features", quote(options.reader.format));
    }
    for (Chunk& chunk : chunks_) {
      chunk.parser = columns_
                         ? columns_->make_parser()
                         : format->make_parser(options.schema, options.reader, options.needs_label);
      chunk.parsed.rows = Batch(options.schema, std::ssize(options.keep));
    }
    const bool has_stream = std::ranges::any_of(options.files, &DataFile::is_stream);
    if (!has_stream && options.reader.loader.mode != LoaderChoice::Mode::kInline) {
      prefetcher_.emplace(reader_);
    }
    // Declared slots have been looked for in the whole files.
    if (!has_stream && !columns_ && options.reader.slots) has_sample_ = true;
  }

  const ParsedBlock* next() override {
    if (next_ == ready_) parse_more();
    if (ready_ == 0) return nullptr;
    Chunk& chunk = chunks_[next_++];
    ParsedBlock& block = chunk.parsed;
    if (std::exchange(file_, block.file) != block.file) lines_done_ = 0;
    block.lines_before = lines_done_ + chunk.text.skipped_lines;
    lines_done_ = block.lines_before + block.lines;
    if (!std::exchange(has_sample_, true) && block.rows.rows > 0) {
      chunk.parser->check_sample(options_.files[block.file].path);
    }
    return &block;
  }

 private:
  /// A block of text and what one thread made of it.
  struct alignas(kCacheLine) Chunk {
    std::unique_ptr<RowParser> parser;
    std::shared_ptr<const FileLayout> layout;  // The one that the parser knows.
    TextBlock text;
    ParsedBlock parsed;
  };

  BlockReader::Options reader_options(FileSystem& file_system, const DataPosition& start) const {
    BlockReader::Options reading{static_cast<size_t>(start.file), start.line};
    const Schema& schema = options_.schema;
    if (!columns_ && list_widths(schema).empty()) return reading;
    // Padded lists can make a short line a very wide row.
    constexpr int64_t kMostBlockRowBytes = 64 << 20;
    const int64_t inputs =
        columns_ ? std::ssize(schema.feature_set().features) : std::ssize(schema.slots);
    reading.block_bytes = std::clamp<size_t>(
        kMostBlockRowBytes / schema.row_bytes() * (2 * inputs + 2), 1 << 10, reading.block_bytes);
    if (!columns_) return reading;
    reading.text = {true, options_.reader.columns.encoding.value_or("")};
    if (options_.reader.format == kParallelFormat) {
      reading.text = formats::parallel::joining(file_system, options_.files, columns_->request());
    }
    reading.survey = [this](const std::string& path, std::string_view head, FileLayout& layout) {
      columns_->survey(path, head, layout);
    };
    return reading;
  }

  void parse_more() {
    next_ = ready_ = 0;
    if (error_) std::rethrow_exception(error_);
    try {
      while (ready_ < chunks_.size() && (prefetcher_ ? prefetcher_->next(chunks_[ready_].text)
                                                     : reader_.next(chunks_[ready_].text))) {
        ++ready_;
      }
    } catch (const Error&) {
      // The blocks before it come first, so that what is reported does not depend on the threads.
      if (ready_ == 0) throw;
      error_ = std::current_exception();
    }
    team_.run([this](Share share) {
      if (std::cmp_less(share.index, ready_)) parse(chunks_[share.index]);
    });
  }

  void parse(Chunk& chunk) const {
    const TextBlock& text = chunk.text;
    ParsedBlock& block = chunk.parsed;
    block.file = static_cast<int64_t>(text.file);
    block.damage = text.damage;
    block.disk_bytes = text.disk_bytes;
    block.rows.rows = block.lines = block.first_idle_line = 0;
    block.row_lines.clear();
    block.bad_lines.clear();
    if (text.is_overlong_line) block.bad_lines.push_back({++block.lines, line_too_long()});
    if (chunk.layout != text.layout) {
      chunk.layout = text.layout;
      chunk.parser->enter_layout(*text.layout);
    }

    const Delimiting& delimiting = text.layout->delimiting;
    const bool has_quotes = delimiting.quotes && text.text.find('"') != std::string_view::npos;
    for (std::string_view rest = text.text; !rest.empty();) {
      const size_t end = has_quotes ? find_record_end(rest, delimiting) : rest.find('\n');
      const std::string_view record = rest.substr(0, end);
      rest.remove_prefix(std::min(record.size() + 1, rest.size()));
      const int64_t first_line = ++block.lines;
      if (has_quotes) block.lines += std::ranges::count(record, '\n');
      try {
        parse_record(record, *chunk.parser, block);
      } catch (const BadRow& bad) {
        block.bad_lines.push_back({first_line, bad.what()});
        // The pass cannot get beyond this line, unless some of the bad ones are another share's.
        if (options_.files[text.file].is_divided_by_record()) continue;
        if (std::ssize(block.bad_lines) > options_.max_bad_rows) return;
      }
    }
  }

  void parse_record(std::string_view line, RowParser& parser, ParsedBlock& block) const {
    // Files that were joined together carry their byte order marks along.
    line = without_bom(line);
    while (line.ends_with('\r')) line.remove_suffix(1);
    if (line.size() > kLongestLine) throw BadRow(line_too_long());
    if (trim(line).empty() && !parser.is_row_of_empty_cells(line)) return;
    if (!parser.holds_row(line)) {
      if (block.first_idle_line == 0) block.first_idle_line = block.lines;
      return;
    }
    Batch& rows = block.rows;
    rows.make_room(rows.rows + 1);
    parser.parse(line, rows);
    for (int64_t column = 0; column < rows.kept_width; ++column) {
      rows.kept[rows.rows * rows.kept_width + column] = parser.cell(line, options_.keep[column]);
    }
    block.row_lines.push_back(static_cast<int32_t>(block.lines));
    ++rows.rows;
  }

  const LoaderOptions& options_;
  ThreadTeam& team_;
  std::unique_ptr<ColumnParsing> columns_;  // Null without features.
  std::vector<Chunk> chunks_;
  BlockReader reader_;
  std::optional<BlockPrefetcher> prefetcher_;  // Not for streams, whose reads may never return.
  std::exception_ptr error_;
  bool has_sample_;
  size_t ready_ = 0;
  size_t next_ = 0;
  int64_t file_ = -1;
  int64_t lines_done_ = 0;
};

}  // namespace

std::unique_ptr<BlockSource> make_text_source(FileSystem& file_system, ThreadTeam& team,
                                              const LoaderOptions& options,
                                              const DataPosition& start) {
  return std::make_unique<TextSource>(file_system, team, options, start);
}

}  // namespace scull
