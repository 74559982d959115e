#include "scull/data/example_source.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/data/block_reader.h"
#include "scull/data/formats/values.h"

namespace scull {
namespace {

/// A block ends with the line that reaches this.
constexpr int64_t kBlockRows = 8192;
constexpr uint64_t kExampleStream = 4;

/// A line takes up one number of the file's "lines" for each of its rows, and at least one. So a
/// pass can resume between any two rows, by making the file's rows again.
class ExampleSource final : public BlockSource {
 public:
  ExampleSource(FileSystem& file_system, const LoaderOptions& options, const DataPosition& start)
      : options_(options),
        format_(*example_format(options)),
        maker_(format_.make(file_system, options)),
        start_(start),
        reader_(file_system, options.files,
                {.first_file = format_.needs_every_file ? 0 : static_cast<size_t>(start.file)}) {
    block_.rows = Batch(options.schema, std::ssize(options.keep));
    for (const std::string& column : options.keep) {
      kept_words_.push_back(parse_integer(column).value_or(0));
      if (kept_words_.back() >= 1) continue;
      fail("the format {} has no column {}. Name a word of the line by its number from 1",
           format_.name, quote(column));
    }
  }

  const ParsedBlock* next() override {
    while (fill_block()) {
      const std::pair end(block_.file, block_.lines_before + block_.lines);
      if (end >= std::pair(start_.file, start_.line)) return &block_;
    }
    return nullptr;
  }

 private:
  bool fill_block() {
    block_.lines_before += block_.lines;
    block_.rows.rows = block_.lines = 0;
    block_.row_lines.clear();
    block_.bad_lines.clear();
    block_.disk_bytes.begin = block_.disk_bytes.end;
    if (rest_.empty() && !read_text()) {
      maker_->draw_rest(block_.rows);
      number_rows({});
      return block_.rows.rows > 0;
    }
    while (!rest_.empty() && block_.rows.rows < kBlockRows) {
      read_line(trim(without_bom(next_part(rest_, '\n'))));
    }
    if (rest_.empty()) block_.damage = text_.damage;
    const int64_t left = std::ssize(rest_) * text_.disk_bytes.size();
    block_.disk_bytes.end =
        text_.disk_bytes.end - left / std::max<int64_t>(std::ssize(text_.text), 1);
    return true;
  }

  bool read_text() {
    is_at_end_ = is_at_end_ || !reader_.next(text_);
    if (is_at_end_) return false;
    if (std::cmp_not_equal(text_.file, block_.file)) block_.lines_before = line_number_ = 0;
    block_.file = static_cast<int64_t>(text_.file);
    rest_ = text_.text;
    if (text_.is_overlong_line) {
      ++line_number_;
      reject(line_too_long());
    }
    return true;
  }

  void read_line(std::string_view line) {
    ++line_number_;
    const int64_t before = block_.rows.rows;
    const Random of_file = Random(options_.sampling.seed).fork(kExampleStream).fork(block_.file);
    try {
      if (!line.empty()) maker_->read(line, of_file.fork(line_number_), block_.rows);
    } catch (const BadRow& bad) {
      return reject(bad.what());
    }
    if (block_.rows.rows == before) ++block_.lines;
    number_rows(line);
  }

  void reject(const std::string& message) {
    block_.bad_lines.push_back(
        {++block_.lines,
         format_.counts_samples ? fmt::format("line {}: {}", line_number_, message) : message});
  }

  /// Of the rows that were just appended.
  void number_rows(std::string_view line) {
    Batch& rows = block_.rows;
    for (int64_t row = std::ssize(block_.row_lines); row < rows.rows; ++row) {
      block_.row_lines.push_back(static_cast<int32_t>(++block_.lines));
      for (int64_t column = 0; column < rows.kept_width; ++column) {
        std::string_view rest = line;
        for (int64_t word = 1; word < kept_words_[column] && !rest.empty(); ++word) {
          formats::next_token(rest);
        }
        rows.kept[row * rows.kept_width + column] = formats::next_token(rest);
      }
    }
  }

  const LoaderOptions& options_;
  const ExampleFormat& format_;
  std::unique_ptr<ExampleMaker> maker_;
  DataPosition start_;
  std::vector<int64_t> kept_words_;
  BlockReader reader_;
  TextBlock text_;
  std::string_view rest_;  // Of `text_`.
  bool is_at_end_ = false;
  int64_t line_number_ = 0;
  ParsedBlock block_;
};

}  // namespace

const ExampleFormat* example_format(const LoaderOptions& options) {
  return Registry<ExampleFormat>::find(options.reader.format);
}

std::unique_ptr<BlockSource> make_example_source(FileSystem& file_system,
                                                 const LoaderOptions& options,
                                                 const DataPosition& start) {
  if (options.schema.features) {
    fail("the format {} has no columns for data.features. Remove one of the two",
         options.reader.format);
  }
  return std::make_unique<ExampleSource>(file_system, options, start);
}

}  // namespace scull
