#include "scull/data/raw_rows.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/data/declared_slots.h"
#include "scull/data/formats/criteo_raw.h"

namespace scull {
namespace {

using RawKind = RawFormat::Column::Kind;

/// Calls `use` with each value of a slot's cell.
template <typename Use>
void for_each_slot_value(std::span<const std::string_view> texts, const Use& use) {
  const auto divides = [](char c) {
    return c <= ',' && (c == ' ' || c == ',' || c == '\t' || c == '\r' || c == '\n');
  };
  for (const std::string_view text : texts) {
    for (const char* at = text.begin();
         (at = std::find_if_not(at, text.end(), divides)) != text.end();) {
      const char* end = std::find_if(at, text.end(), divides);
      use(std::string_view(at, end));
      at = end;
    }
  }
}

int64_t count_slot_values(std::span<const std::string_view> texts) {
  int64_t count = 0;
  for_each_slot_value(texts, [&](std::string_view) { ++count; });
  return count;
}

void keep_each_once(std::vector<size_t>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

void repeat_last_row(Batch& batch, size_t field) {
  Column& column = batch.columns[field];
  const auto repeat = [&](auto* row) { std::copy_n(row - column.width, column.width, row); };
  const int64_t start = batch.rows * column.width;
  column.holds_ids ? repeat(&column.ids[start]) : repeat(&column.numbers[start]);
}

}  // namespace

RawFormat::RawFormat(Schema schema, ReaderSpec reader)
    : schema_(std::move(schema)), reader_(std::move(reader)), sources_(schema_.fields.size()) {
  if (schema_.features) {
    add_feature_columns();
  } else if (reader_.format == kCriteoRawFormat) {
    add_criteo_columns();
  } else {
    add_slot_columns();
  }
}

void RawFormat::add_feature_columns() {
  const Encoder& encoder =
      encoder_.emplace(schema_, reader_.columns, Encoder::Purpose::kPrediction);
  std::vector<size_t> column_of_cell;
  for (const ColumnRequest::Wanted& wanted : encoder.columns()) {
    column_of_cell.push_back(columns_.size());
    if (!wanted.is_required) continue;
    cells_.push_back(column_of_cell.size() - 1);
    columns_.push_back({wanted.name});
  }
  const std::vector<Feature>& features = schema_.feature_set().features;
  for (size_t index = 0; index < features.size(); ++index) {
    const Feature& feature = features[index];
    Source source;
    encoder.find_sources(index, source.features, source.columns);
    for (size_t& cell : source.columns) cell = column_of_cell[cell];
    sources_[schema_.field_index(feature.field())] = source;
    if (feature.is_list()) sources_[schema_.field_index(feature.factors_field())] = source;
    if (feature.type == Feature::Type::kCross) continue;
    Column& column = columns_[source.columns[0]];
    column.width = feature.is_list() || feature.type == Feature::Type::kTarget ? 0 : feature.width;
    if (feature.type == Feature::Type::kNumber || feature.type == Feature::Type::kVector) {
      column.kind = RawKind::kNumbers;
    }
  }
  // A column that is also read as ids must not pass through a float.
  for (const Feature& feature : features) {
    if (feature.type != Feature::Type::kId && !feature.is_list()) continue;
    columns_[sources_[schema_.field_index(feature.field())].columns[0]].kind = RawKind::kTexts;
  }
}

void RawFormat::add_slot_columns() {
  // Other formats, and a user's reader, give the same values as slot text does.
  if (!reads_slots_by_name(schema_, reader_)) {
    lists_may_be_empty_ = reader_.format != kUserReaderFormat;
    lists_keep_their_ends_ = schema_.label().task == Task::kRetrieval;
    reader_ = {};
  }
  const Schema named = reader_.slots ? as_declared(schema_, *reader_.slots) : schema_;
  for (const Slot& slot : named.slots) {
    if (slot.field == kLabelField || slot.is_optional) continue;
    const Field& field = schema_.fields[slot.field];
    sources_[slot.field].columns.push_back(columns_.size());
    if (const std::optional<size_t> mask = schema_.find_field(mask_field(field.name))) {
      sources_[*mask] = sources_[slot.field];
    }
    cells_.push_back(&slot - named.slots.data());
    columns_.push_back({slot.name,
                        field.kind == Field::Kind::kIds ? RawKind::kIntegers : RawKind::kNumbers,
                        slot.is_list ? 0 : slot.width});
  }
}

void RawFormat::add_criteo_columns() {
  for (int i = 1; i <= formats::criteo::kNumbers; ++i) {
    columns_.push_back({fmt::format("I{}", i), RawKind::kNumbers});
  }
  for (int i = 1; i <= formats::criteo::kTokens; ++i) columns_.push_back({fmt::format("C{}", i)});
  for (size_t field = kLabelField + 1; field < sources_.size(); ++field) {
    for (size_t column = 0; column < columns_.size(); ++column) {
      sources_[field].columns.push_back(column);
    }
  }
}

std::vector<size_t> RawFormat::columns_of(const FieldSet& fields) const {
  std::vector<size_t> columns;
  for (size_t field = 0; field < fields.size(); ++field) {
    if (fields[field]) std::ranges::copy(sources_[field].columns, std::back_inserter(columns));
  }
  keep_each_once(columns);
  return columns;
}

FieldSet RawFormat::shared_fields(const RawRows& rows) const {
  FieldSet shared(sources_.size());
  for (size_t field = 0; rows.count() > 1 && field < shared.size(); ++field) {
    const std::vector<size_t>& columns = sources_[field].columns;
    shared[field] = !columns.empty() && std::ranges::all_of(columns, [&](size_t column) {
      return rows.is_shared(column);
    });
  }
  return shared;
}

int64_t RawFormat::longest_list(const RawRows& rows, Range range) const {
  if (encoder_ || lists_keep_their_ends_) return 0;
  int64_t longest = 0;
  ValueTexts texts;
  std::vector<std::string_view> values;
  for (size_t column = 0; column < columns_.size(); ++column) {
    if (columns_[column].width != 0) continue;
    const int64_t end = rows.is_shared(column) ? std::min(range.begin + 1, range.end) : range.end;
    for (int64_t row = range.begin; row < end; ++row) {
      texts.clear();
      values.clear();
      rows.read(row, column, texts, values);
      const int64_t length = count_slot_values(values);
      // The parser rejects a longer one, and names its row.
      if (length <= kWidestFeature) longest = std::max(longest, length);
    }
  }
  return longest;
}

RawReader::RawReader(const RawFormat& format, int64_t list_width)
    : format_(format),
      cells_(format.encoder_ ? format.encoder_->columns().size() : 0),
      lists_(cells_.size()) {
  if (format.encoder_) return;
  std::vector<int64_t> widths = list_widths(format.schema_);
  for (int64_t& width : widths) width = std::max(width, list_width);
  widened_ = with_list_widths(format.schema_, widths);
  const Format* parsing = Registry<Format>::find(format.reader_.format);
  if (parsing == nullptr) fail("the model's format {} is unknown", quote(format.reader_.format));
  parser_ = parsing->make_parser(*widened_, format.reader_, /*needs_label=*/false);
  parser_->enter_file(std::string(format.columns_.size() - 1, '\t'));
}

void RawReader::select(const FieldSet& fields, Selection& selection) const {
  selection.columns = format_.columns_of(fields);
  selection.features.clear();
  for (size_t field = 0; field < fields.size(); ++field) {
    if (!fields[field]) continue;
    std::ranges::copy(format_.sources_[field].features, std::back_inserter(selection.features));
  }
  keep_each_once(selection.features);
}

void RawReader::append(const RawRows& rows, Range range, const FieldSet& wanted, Batch& batch) {
  std::vector<size_t> repeated;
  if (!parser_) {
    const FieldSet shared = format_.shared_fields(rows);
    FieldSet varying = wanted;
    for (size_t field = 0; field < wanted.size(); ++field) {
      if (!wanted[field] || !shared[field]) continue;
      varying[field] = false;
      repeated.push_back(field);
    }
    select(wanted, of_first_row_);
    if (range.size() > 1) select(varying, of_later_rows_);
  }
  const int64_t earlier_rows = batch.rows;
  batch.make_room(earlier_rows + range.size());
  for (int64_t row = range.begin; row < range.end; ++row, ++batch.rows) {
    try {
      texts_.clear();
      if (parser_) {
        parse(rows, row, batch);
      } else if (row == range.begin) {
        encode(rows, row, of_first_row_, batch);
      } else {
        for (const size_t field : repeated) repeat_last_row(batch, field);
        encode(rows, row, of_later_rows_, batch);
      }
    } catch (const BadRow& bad) {
      batch.rows = earlier_rows;
      fail("row {}: {}", row + 1, bad.what());
    }
  }
}

void RawReader::encode(const RawRows& rows, int64_t row, const Selection& selection, Batch& batch) {
  const bool is_sparse = format_.reader_.format == "libsvm";
  lists_.start(cells_);
  for (const size_t column : selection.columns) {
    const size_t cell = format_.cells_[column];
    values_.clear();
    if (rows.read(row, column, texts_, values_)) {
      for (const std::string_view item : values_) lists_.add(cell, trim(item));
      continue;
    }
    std::string_view& text = cells_[cell].text;
    if (!values_.empty()) text = trim(values_[0]);
    if (text.empty() && is_sparse && parse_integer(format_.columns_[column].name)) {
      text = texts_.copy("0");
    }
  }
  lists_.finish(cells_);
  SCULL_ASSERT(format_.encoder_.has_value());
  format_.encoder_->encode_features(selection.features, cells_, batch, scratch_);
}

void RawReader::parse(const RawRows& rows, int64_t row, Batch& batch) {
  line_.clear();
  format_.reader_.format == kCriteoRawFormat ? spell_tabs(rows, row) : spell_slots(rows, row);
  const size_t size = line_.size() - 1;
  line_.back() = '\n';
  line_.append(kLinePadding, '\n');
  parser_->parse({line_.data(), size}, batch);
  clear_empty_lists(batch);
}

/// Slot text pads an absent list with one id.
void RawReader::clear_empty_lists(Batch& batch) const {
  for (const size_t field : empty_lists_) {
    const int64_t first = batch.rows * batch.columns[field].width;
    batch.columns[field].ids[first] = kNoId;
    const std::optional<size_t> mask = schema().find_field(mask_field(schema().fields[field].name));
    if (mask) batch.columns[*mask].numbers[first] = 0;
  }
}

void RawReader::spell_slots(const RawRows& rows, int64_t row) {
  empty_lists_.clear();
  for (size_t column = 0; column < format_.columns_.size(); ++column) {
    const std::string& name = format_.columns_[column].name;
    const Slot& slot = format_.schema_.slots[format_.cells_[column]];
    values_.clear();
    rows.read(row, column, texts_, values_);
    int64_t too_many = 0;
    if (slot.is_list) {
      const int64_t length = count_slot_values(values_);
      if (length == 0 && format_.lists_may_be_empty_) empty_lists_.push_back(slot.field);
      if (format_.lists_keep_their_ends_) too_many = length - slot.width;
    }
    for_each_slot_value(values_, [&](std::string_view value) {
      if (too_many-- > 0) return;
      line_.append(name).push_back(':');
      line_.append(value).push_back(' ');
    });
  }
  if (line_.empty()) throw BadRow("all of its cells are empty");
}

void RawReader::spell_tabs(const RawRows& rows, int64_t row) {
  for (size_t column = 0; column < format_.columns_.size(); ++column) {
    values_.clear();
    rows.read(row, column, texts_, values_);
    const std::string_view cell = values_.empty() ? "" : trim(values_[0]);
    if (values_.size() > 1 || cell.find('\t') != std::string_view::npos) {
      throw BadRow(fmt::format("column {}: {} has a tab or further values",
                               quote(format_.columns_[column].name), quote(cell)));
    }
    line_.append(cell).push_back('\t');
  }
}

}  // namespace scull
