#include "scull/data/column_parser.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"

namespace scull {

Encoder::Purpose purpose_of(const LoaderOptions& options) {
  if (!options.needs_label) return Encoder::Purpose::kPrediction;
  return options.is_training_data ? Encoder::Purpose::kTraining : Encoder::Purpose::kEvaluation;
}

class ColumnParsing::Parser final : public RowParser {
 public:
  explicit Parser(const ColumnParsing& shared)
      : shared_(shared),
        reader_(column_format(shared.format_).make_reader(shared.request_)),
        cells_(shared.request_.columns.size()) {}

  void enter_layout(const FileLayout& layout) override {
    reader_->enter_file(layout);
    source_ = shared_.source_of(layout);
  }

  bool holds_row(std::string_view line) override { return reader_->read(line, cells_); }

  void parse(std::string_view /*line*/, Batch& batch) override {
    shared_.encoder_.encode(cells_, source_, batch, scratch_);
  }

  std::string cell(std::string_view /*line*/, std::string_view column) const override {
    const auto& columns = shared_.request_.columns;
    return as_typed(
        cells_[std::ranges::find(columns, column, &ColumnRequest::Wanted::name) - columns.begin()]);
  }

 private:
  const ColumnParsing& shared_;
  std::unique_ptr<CellReader> reader_;
  std::vector<Cell> cells_;
  Encoder::Source source_;
  Encoder::Scratch scratch_;
};

ColumnParsing::ColumnParsing(const LoaderOptions& options)
    : format_(options.reader.format),
      encoder_(options.schema, options.reader.columns, purpose_of(options)),
      request_{encoder_.columns(), options.reader.columns,
               options.schema.feature_set().numbered_columns},
      needs_label_(options.needs_label) {
  request_.could_be_label = [this](std::string_view text) { return encoder_.could_be_label(text); };
  for (const std::string& name : options.keep) {
    const auto found = std::ranges::find(request_.columns, name, &ColumnRequest::Wanted::name);
    if (found == request_.columns.end()) {
      request_.columns.push_back({name});
    } else {
      found->is_required = true;
    }
  }
}

void ColumnParsing::survey(const std::string& path, std::string_view head,
                           FileLayout& layout) const {
  column_format(format_).survey(path, head, request_, layout);
  warn_without_weights(path, layout);
}

Encoder::Source ColumnParsing::source_of(const FileLayout& layout) const {
  Encoder::Source source{.decimal = layout.decimal};
  if (const std::optional<size_t> cell = encoder_.weight_cell()) {
    const ColumnRequest::Wanted& column = request_.columns[*cell];
    source.has_weights = column.is_required || find_column(layout.columns, column.name);
  }
  return source;
}

void ColumnParsing::warn_without_weights(const std::string& path, const FileLayout& layout) const {
  const std::optional<size_t> cell = encoder_.weight_cell();
  if (!cell || !needs_label_) return;
  const ColumnRequest::Wanted& weight = request_.columns[*cell];
  if (weight.is_required || find_column(layout.columns, weight.name)) return;
  log::warn_once(
      fmt::format("{} has no column {}, so its rows weigh the same", path, quote(weight.name)));
}

std::unique_ptr<RowParser> ColumnParsing::make_parser() const {
  return std::make_unique<Parser>(*this);
}

}  // namespace scull
