#include "scull/data/arrow/table_source.h"

#include <algorithm>

#include "scull/base/buffer.h"
#include "scull/data/arrow/table_columns.h"
#include "scull/data/column_parser.h"

namespace scull {
namespace {

constexpr int kMostEncoders = 16;

class TableSource final : public BlockSource {
 public:
  TableSource(FileSystem& file_system, ThreadTeam& team, const LoaderOptions& options,
              const DataPosition& start)
      : options_(options),
        team_(team),
        parsing_(options),
        request_(parsing_.request()),
        reader_(file_system, options.files, request_, start.file, start.line,
                std::min(team.size(), kMostEncoders)),
        // What a thread encodes at once stays in its cache.
        block_rows_(std::clamp<int64_t>((512 << 10) / options.schema.row_bytes(), 16, 4096)) {
    const ColumnOptions& reading = options.reader.columns;
    const std::vector<std::optional<Cell::Use>> all(request_.columns.size(), Cell::Use::kText);
    std::vector<std::optional<Cell::Use>> uses = parsing_.encoder().uses_of_rest();
    uses.resize(all.size());
    for (const std::string& name : options.keep) {
      kept_cells_.push_back(
          std::ranges::find(request_.columns, name, &ColumnRequest::Wanted::name) -
          request_.columns.begin());
      uses[kept_cells_.back()] = Cell::Use::kText;
    }
    for (int member = 0; member < std::min(team.size(), kMostEncoders); ++member) {
      chunks_.push_back({TableColumns(parsing_.encoder(), reading), TableCells(uses, reading),
                         TableCells(all, reading)});
      chunks_.back().parsed.rows = Batch(options.schema, std::ssize(options.keep));
    }
  }

  const ParsedBlock* next() override {
    if (next_ == ready_) encode_more();
    return ready_ == 0 ? nullptr : &chunks_[next_++].parsed;
  }

 private:
  struct alignas(kCacheLine) Chunk {
    TableColumns columns;
    TableCells rest;
    TableCells cells;
    bool has_entered = false;
    Encoder::Scratch scratch;
    ParsedBlock parsed;
  };

  bool enter_next_rows() {
    rows_ = reader_.next();
    if (rows_ == nullptr) return false;
    left_ = rows_->rows;
    for (Chunk& chunk : chunks_) chunk.has_entered = false;
    if (std::exchange(file_, rows_->file) != rows_->file) {
      parsing_.warn_without_weights(options_.files[file_].path, rows_->layout);
      source_ = parsing_.source_of(rows_->layout);
    }
    return true;
  }

  void encode_more() {
    next_ = ready_ = 0;
    if (left_.size() == 0 && !enter_next_rows()) return;
    ready_ = std::min(std::ssize(chunks_), left_.size());
    const int64_t count = std::min(left_.size(), ready_ * block_rows_);
    team_.run([&](Share share) {
      if (share.index >= ready_) return;
      const Range part = Share{share.index, static_cast<int>(ready_)}.of(count);
      encode({left_.begin + part.begin, left_.begin + part.end}, chunks_[share.index]);
    });
    left_.begin += count;
  }

  void encode(Range rows, Chunk& chunk) const {
    ParsedBlock& block = chunk.parsed;
    block.file = static_cast<int64_t>(file_);
    block.lines_before = rows_->rows_before + rows.begin - rows_->rows.begin;
    block.disk_bytes = {reader_.bytes_before(block.lines_before),
                        reader_.bytes_before(block.lines_before + rows.size())};
    block.bad_lines.clear();
    empty(block);
    block.rows.make_room(rows.size());
    try {
      encode_by_column(rows, chunk);
    } catch (const BadRow&) {
      empty(block);
      encode_by_row(rows, chunk);
    }
  }

  static void empty(ParsedBlock& block) {
    block.rows.rows = block.lines = 0;
    block.row_lines.clear();
  }

  void encode_by_column(Range rows, Chunk& chunk) const {
    if (!std::exchange(chunk.has_entered, true)) {
      chunk.columns.enter(*rows_);
      chunk.rest.enter(*rows_);
    }
    Encoder::WholeColumns whole;
    whole.read_keys = [&](size_t cell, std::span<uint64_t> keys) {
      chunk.columns.read_keys(cell, rows.begin, keys);
    };
    whole.read_numbers = [&](size_t cell, std::span<float> numbers) {
      chunk.columns.read_numbers(cell, rows.begin, numbers);
    };
    ParsedBlock& block = chunk.parsed;
    parsing_.encoder().encode_columns(whole, rows.size(), block.rows);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      ++block.lines;
      const std::span<const Cell> cells = chunk.rest.read(row);
      parsing_.encoder().encode_rest(cells, source_, block.rows, chunk.scratch);
      finish_row(cells, block);
    }
  }

  /// The slow way, which tells good rows from bad ones.
  void encode_by_row(Range rows, Chunk& chunk) const {
    ParsedBlock& block = chunk.parsed;
    chunk.cells.enter(*rows_);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      ++block.lines;
      try {
        const std::span<const Cell> cells = chunk.cells.read(row);
        parsing_.encoder().encode(cells, source_, block.rows, chunk.scratch);
        finish_row(cells, block);
      } catch (const BadRow& bad) {
        block.bad_lines.push_back({block.lines, bad.what()});
        // The pass cannot get beyond this row, unless some of the bad ones are another share's.
        if (options_.files[file_].is_divided_by_record()) continue;
        if (std::ssize(block.bad_lines) > options_.max_bad_rows) return;
      }
    }
  }

  void finish_row(std::span<const Cell> cells, ParsedBlock& block) const {
    Batch& batch = block.rows;
    for (int64_t column = 0; column < batch.kept_width; ++column) {
      batch.kept[batch.rows * batch.kept_width + column] = as_typed(cells[kept_cells_[column]]);
    }
    block.row_lines.push_back(static_cast<int32_t>(block.lines));
    ++batch.rows;
  }

  const LoaderOptions& options_;
  ThreadTeam& team_;
  ColumnParsing parsing_;
  const ColumnRequest& request_;
  TableReader reader_;
  int64_t block_rows_;
  std::vector<size_t> kept_cells_;
  std::vector<Chunk> chunks_;
  int64_t ready_ = 0;
  int64_t next_ = 0;

  const TableRows* rows_ = nullptr;
  Range left_;  // Of those rows.
  size_t file_ = SIZE_MAX;
  Encoder::Source source_;
};

}  // namespace

std::unique_ptr<BlockSource> make_table_source(FileSystem& file_system, ThreadTeam& team,
                                               const LoaderOptions& options,
                                               const DataPosition& start) {
  if (!options.schema.features) {
    fail(
        "{} is a table with columns, and this model reads slots from text. Tables need "
        "data.features, which `scull init` writes",
        options.files[0].path);
  }
  return std::make_unique<TableSource>(file_system, team, options, start);
}

}  // namespace scull
