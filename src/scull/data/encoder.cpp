#include "scull/data/encoder.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/random.h"
#include "scull/base/text.h"
#include "scull/data/formats/digits.h"
#include "scull/data/formats/values.h"

namespace scull {
namespace {

using FeatureType = Feature::Type;

/// How many of the sorted `boundaries` are at most `value`. Which way a comparison goes is as good
/// as random, so none is a branch.
size_t count_up_to(const std::vector<float>& boundaries, float value) {
  if (boundaries.empty()) return 0;
  const float* first = boundaries.data();
  for (size_t size = boundaries.size(); size > 1; size -= size / 2) {
    first += static_cast<size_t>(first[size / 2 - 1] <= value) * (size / 2);
  }
  return first - boundaries.data() + static_cast<size_t>(*first <= value);
}

/// The same search for many values, in step with each other, so that none waits for its last load.
void find_buckets(const std::vector<float>& boundaries, std::span<const float> values,
                  uint64_t* rows) {
  std::fill_n(rows, values.size(), 0);
  const auto advance = [&](const float* first, size_t by) {
    for (size_t i = 0; i < values.size(); ++i)
      rows[i] += static_cast<size_t>(first[rows[i]] <= values[i]) * by;
  };
  for (size_t size = boundaries.size(); size > 1; size -= size / 2)
    advance(&boundaries[size / 2 - 1], size / 2);
  if (!boundaries.empty()) advance(boundaries.data(), 1);
  for (size_t i = 0; i < values.size(); ++i) {
    const std::array choices{Vocabulary::kFirstRow + rows[i], uint64_t{Vocabulary::kMissingRow}};
    rows[i] = choices[static_cast<size_t>(std::isnan(values[i]))];
  }
}

/// Whether a cell has more than digits, and no blank, sign or mark: nothing that `id_key` would
/// look into before hashing it. It goes by whole words, since bytes would each be a branch.
[[gnu::always_inline]] inline bool is_plain_word(std::string_view text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  constexpr uint64_t kTopBits = kEachByte * 0x80;
  uint64_t below_digits = 0;
  uint64_t above_digits = 0;
  for (size_t at = 0; at < text.size(); at += 8) {
    const uint64_t word = formats::load_word(text.data() + at);
    const uint64_t inside = kTopBits >> (8 * (8 - std::min<size_t>(text.size() - at, 8)));
    below_digits |= ~(((word | kTopBits) - kEachByte * '0') | word) & inside;
    above_digits |= (((word | kTopBits) - kEachByte * ('9' + 1)) | word) & inside;
  }
  return below_digits == 0 && above_digits != 0;
}

/// A value is the same with blanks inside its quotes, and whether or not its file was taken to use
/// quoting, which a few rows may not show.
std::string_view bare(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return trim(is_quoted ? text.substr(1, text.size() - 2) : text);
}

std::string_view without_quotes(std::string_view item) {
  const bool is_quoted =
      item.size() >= 2 && item.front() == item.back() && (item[0] == '\'' || item[0] == '"');
  return is_quoted ? item.substr(1, item.size() - 2) : item;
}

}  // namespace

std::string raw_field(const Feature& feature) { return "raw:" + feature.name; }
std::string given_field(const Feature& feature) { return "given:" + feature.name; }

Schema with_raw_fields(Schema schema) {
  if (!schema.features) return schema;
  for (const Feature& feature : schema.features->features) {
    if (feature.type == FeatureType::kId || feature.type == FeatureType::kCross) continue;
    const int64_t width =
        feature.type == FeatureType::kVector ? std::max<int64_t>(feature.width, 1) : 1;
    schema.fields.push_back({raw_field(feature), Field::Kind::kNumbers, width});
  }
  return schema;
}

std::span<const std::string_view> items_of(const Cell& cell, std::string_view separator,
                                           Encoder::Scratch& scratch) {
  if (cell.is_list) return cell.items;
  scratch.clear();
  std::string_view text = cell.text;
  const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
  if (is_bracketed) {
    text = trim(text.substr(1, text.size() - 2));
    if (separator.empty() || text.find(separator) == std::string_view::npos) {
      const bool has_words = text.find_first_of(",'\"") != std::string_view::npos;
      separator = has_words ? "," : " ";
    }
  }
  if (text.empty()) return {};
  for (size_t end = 0; end != std::string_view::npos;) {
    end = text.find(separator);
    const std::string_view item = trim(text.substr(0, end));
    if (scratch.size() == kMostListItems) reject_long_list();
    if (separator != " " || !item.empty())
      scratch.push_back(is_bracketed ? without_quotes(item) : item);
    if (end != std::string_view::npos) text.remove_prefix(end + separator.size());
  }
  return scratch;
}

std::span<const std::string_view> words_of(const Cell& cell, Encoder::Scratch& scratch) {
  scratch.clear();
  for (std::string_view text : cell.is_list ? cell.items : std::span(&cell.text, 1)) {
    for (text = trim(text); !text.empty(); scratch.push_back(formats::next_token(text))) {
      if (scratch.size() == kMostListItems) reject_long_list();
    }
  }
  return scratch;
}

uint64_t Encoder::IdMap::id_of(uint64_t key) const {
  if (vocabulary->grows()) return key;
  if (key == Vocabulary::kMissingKey) return Vocabulary::kMissingRow;
  if (listed.empty()) return Vocabulary::kFirstRow + Random(key).below(vocabulary->size);
  const auto found = listed.find(key);
  return found == listed.end() ? Vocabulary::kUnseenRow : found->second;
}

/// The work on one row.
class Encoder::Row {
 public:
  Row(const Encoder& encoder, std::span<const Cell> cells, Source source, Batch& batch,
      Scratch& scratch)
      : encoder_(encoder),
        cells_(cells.data()),
        source_(source),
        columns_(batch.columns.data()),
        row_(batch.rows),
        scratch_(&scratch) {}
  /// One that can only say what texts mean.
  explicit Row(const Encoder& encoder) : encoder_(encoder) {}

  /// The position of the cell that was read last.
  size_t cell = 0;

  [[noreturn]] void reject(const BadRow& bad) const {
    throw BadRow(fmt::format("column {}: {}", quote(encoder_.columns_[cell].name), bad.what()));
  }

  void encode_outcome() {
    const bool has_label = encoder_.purpose_ != Purpose::kPrediction;
    for (size_t task = 0; task < encoder_.labels_.size(); ++task) {
      numbers(kLabelField)[task] = has_label ? label(task) : 0;
    }
    if (encoder_.weight_field_) {
      const bool is_given = has_label && source_.has_weights && encoder_.weight_cell_;
      const float weight = is_given ? number(present(*encoder_.weight_cell_, "weight")) : 1;
      if (weight < 0) throw BadRow(fmt::format("the weight {} is negative", weight));
      *numbers(*encoder_.weight_field_) = weight;
    }
    if (encoder_.time_field_) {
      *ids(*encoder_.time_field_) =
          encoder_.time_cell_ ? time(present(*encoder_.time_cell_, "time")) : 0;
    }
  }

  [[gnu::always_inline]] void encode(const Step& step) {
    switch (step.kind) {
      case Step::Kind::kKey:
        columns_[step.field].ids[row_] = key(single(step.cell));
        return;
      case Step::Kind::kId:
        columns_[step.field].ids[row_] = step.ids->id_of(key(single(step.cell)));
        return;
      case Step::Kind::kBucket:
        return encode_bucket(step);
      case Step::Kind::kNumber:
        return store_number(step, 0, number(single(step.cell)));
      case Step::Kind::kList:
        return encode_list(step);
      case Step::Kind::kVector:
        return encode_vector(step);
      case Step::Kind::kCross:
        return encode_cross(step);
      case Step::Kind::kTarget:
        return encode_target(step);
    }
  }

  /// From the first row on.
  void encode_numbers(const Step& step, std::span<const float> values) {
    if (step.kind == Step::Kind::kNumber) {
      for (row_ = 0; row_ < std::ssize(values); ++row_) store_number(step, 0, values[row_]);
      return;
    }
    row_ = 0;
    if (step.raw_field) std::ranges::copy(values, numbers(*step.raw_field));
    if (step.given_field) std::ranges::copy(values, numbers(*step.given_field));
    find_buckets(step.feature->boundaries, values, ids(step.field));
  }

 private:
  friend Encoder;

  uint64_t* ids(size_t field) const { return &columns_[field].ids[row_ * columns_[field].width]; }
  float* numbers(size_t field) const {
    return &columns_[field].numbers[row_ * columns_[field].width];
  }

  std::string_view single(size_t position) {
    const Cell& source = cells_[cell = position];
    return source.is_list ? only_item(source) : source.text;
  }

  [[gnu::noinline]] static std::string_view only_item(const Cell& source) {
    if (source.items.size() == 1) return source.items[0];
    throw BadRow(
        fmt::format("it has a list of {} values, where one is needed", source.items.size()));
  }

  std::string_view present(size_t position, std::string_view what) {
    const std::string_view text = bare(single(position));
    if (encoder_.missing_.contains(text)) throw BadRow(fmt::format("the {} is missing", what));
    return text;
  }

  float label(size_t task) {
    if (encoder_.label_cells_.empty()) return 1;
    const size_t position = encoder_.label_cells_[task];
    const bool may_be_unknown = !encoder_.schema_.label().tasks.empty();
    if (may_be_unknown && encoder_.missing_.contains(bare(single(position)))) return kUnknownLabel;
    return encoder_.labels_[task].encode(present(position, "label"), source_.decimal);
  }

  std::span<const std::string_view> items(const Step& step) {
    const Cell& source = cells_[cell = step.cell];
    if (!source.is_list && encoder_.missing_.contains(source.text)) return {};
    if (step.kind == Step::Kind::kTarget) return words_of(source, *scratch_);
    return items_of(source, step.feature->separator, *scratch_);
  }

  bool is_short_integer(std::string_view text, uint64_t& value) const {
    return !text.empty() &&
           std::cmp_equal(formats::read_digits(&text.front(), value), text.size()) &&
           !encoder_.digits_may_be_missing_;
  }

  [[gnu::always_inline]] uint64_t key(std::string_view text) const {
    if (is_plain_word(text) && !encoder_.missing_.contains(text)) return xxh3(text);
    uint64_t value = 0;
    if (is_short_integer(text, value) && (text[0] != '0') >= (text.size() > 1)) return value;
    return any_key(text);
  }

  uint64_t any_key(std::string_view text) const {
    text = bare(text);
    return encoder_.missing_.contains(text) ? Vocabulary::kMissingKey
                                            : id_key(text, source_.decimal);
  }

  /// NaN for a missing one.
  [[gnu::always_inline]] float number(std::string_view text) const {
    uint64_t value = 0;
    if (is_short_integer(text, value)) return static_cast<float>(static_cast<int64_t>(value));
    return text.empty() ? NAN : any_number(text);
  }

  float any_number(std::string_view text) const {
    text = bare(text);
    if (encoder_.missing_.contains(text)) return NAN;
    const std::optional<double> number = read_number(text, source_.decimal);
    if (!number) {
      throw BadRow(fmt::format(
          "{} is not a number. If it stands for no value, add it to data.missing", quote(text)));
    }
    if (!(std::abs(*number) <= std::numeric_limits<float>::max())) {
      throw BadRow(fmt::format("{} is not a finite float32 number", quote(text)));
    }
    return static_cast<float>(*number);
  }

  static uint64_t time(std::string_view text) {
    if (const std::optional<double> seconds = read_time(text)) return time_key(*seconds);
    throw BadRow(
        fmt::format("{} is neither a number nor a time like 2024-05-31 18:30:00", quote(text)));
  }

  void encode_bucket(const Step& step) {
    const float value = number(single(step.cell));
    if (step.raw_field) *numbers(*step.raw_field) = value;
    if (step.given_field) *numbers(*step.given_field) = value;
    const uint64_t row = Vocabulary::kFirstRow + count_up_to(step.feature->boundaries, value);
    columns_[step.field].ids[row_] = std::isnan(value) ? Vocabulary::kMissingRow : row;
  }

  void store_number(const Step& step, size_t index, float value) const {
    const Feature& feature = *step.feature;
    if (step.given_field) numbers(*step.given_field)[index] = value;
    if (feature.log1p) value = std::copysign(std::log1p(std::abs(value)), value);
    if (step.raw_field) numbers(*step.raw_field)[index] = value;
    if (!feature.scalings.empty()) {
      const Scaling& scaling = feature.scalings[index];
      value = static_cast<float>((value - scaling.mean) / scaling.deviation);
    }
    numbers(step.field)[index] = std::isnan(value) ? 0 : value;
  }

  void encode_vector(const Step& step) {
    const std::span<const std::string_view> values = items(step);
    const Cell& source = cells_[step.cell];
    const size_t size = source.is_decoded ? source.numbers.size() : values.size();
    const auto width = static_cast<size_t>(step.feature->width);
    if (width == 0) {
      *numbers(step.field) = 0;
      if (step.raw_field) *numbers(*step.raw_field) = static_cast<float>(size);
      return;
    }
    if (size > 0 && size != width) {
      throw BadRow(fmt::format("the vector has {} values and must have {}", size, width));
    }
    for (size_t i = 0; i < width; ++i) {
      const std::string_view text = values.empty() ? "" : values[i];
      store_number(step, i, source.is_decoded ? source.numbers[i] : number(text));
    }
  }

  /// Splits `id:weight` at its last colon. Without one, the weight is 1.
  float take_weight(std::string_view& item) const {
    const size_t colon = item.rfind(':');
    if (colon == std::string_view::npos) return 1;
    const float weight = number(trim(item.substr(colon + 1)));
    item = trim(item.substr(0, colon));
    return std::isnan(weight) ? 0 : weight;
  }

  int64_t length_of(const Step& step, std::span<const std::string_view> all) const {
    const Feature& feature = *step.feature;
    const int64_t length = std::ssize(all) - std::ranges::count(all, std::string_view());
    if (step.raw_field) *numbers(*step.raw_field) = static_cast<float>(length);
    if (length > feature.width && feature.width > 0 && !feature.has_max_len) {
      log::warn_once(fmt::format(
          "the feature {} has lists longer than any in training, of which the last {} items count",
          quote(feature.name), feature.width));
    }
    return length;
  }

  void encode_target(const Step& step) {
    for (const CrossPart& part : step.parts) {
      const Step& words = *std::ranges::find(encoder_.steps_, part.position, &Step::field);
      const int64_t count = length_of(words, items(words));
      const int64_t tags = length_of(step, items(step));
      if (tags != count) throw BadRow(fmt::format("it has {} tags for {} words", tags, count));
    }
    const std::span<const std::string_view> all = items(step);
    const int64_t width = columns_[step.field].width;
    float* out = numbers(step.field);
    int64_t count = std::min<int64_t>(0, width - length_of(step, all));
    for (const std::string_view word : all) {
      if (count++ < 0) continue;
      const auto known = encoder_.target_numbers_.find(word);
      out[count - 1] = known == encoder_.target_numbers_.end()
                           ? static_cast<float>(step.feature->other_word())
                           : known->second;
    }
    std::fill(out + count, out + width, 0.0F);
  }

  void encode_list(const Step& step) {
    const Feature& feature = *step.feature;
    const std::span<const std::string_view> all = items(step);
    const int64_t length = length_of(step, all);
    const int64_t width = columns_[step.field].width;
    uint64_t* list = ids(step.field);
    float* factors = numbers(step.field + 1);
    int64_t count = std::min<int64_t>(0, width - length);
    for (std::string_view item : all) {
      if (item.empty()) continue;
      // Items that are dropped are still checked, so that a row is good or bad at any width.
      const float weight = feature.weighted ? take_weight(item) : 1;
      const uint64_t id = step.ids->id_of(key(item));
      if (count++ < 0) continue;
      list[count - 1] = id;
      factors[count - 1] = weight;
    }
    if (feature.pooling == Feature::Pooling::kMean) {
      float total = 0;
      for (int64_t i = 0; i < count; ++i) total += std::abs(factors[i]);
      for (int64_t i = 0; total > 0 && i < count; ++i) factors[i] /= total;
    }
    std::fill(list + count, list + width, step.ids->vocabulary->padding_id());
    std::fill(factors + count, factors + width, 0.0F);
  }

  void encode_cross(const Step& step) {
    Random mixed(0);
    for (const CrossPart& part : step.parts) {
      mixed = mixed.fork(part.is_feature ? *ids(part.position) : key(single(part.position)));
    }
    *ids(step.field) = step.ids->id_of(mixed.next());
  }

  const Encoder& encoder_;
  const Cell* cells_ = nullptr;
  Source source_;
  Column* columns_ = nullptr;
  int64_t row_ = 0;
  Scratch* scratch_ = nullptr;
};

Encoder::Encoder(Schema schema, const ColumnOptions& options, Purpose purpose)
    : schema_(std::move(schema)),
      missing_(options),
      purpose_(purpose),
      weight_field_(schema_.find_field(kWeightField)),
      time_field_(schema_.find_field(kTimeField)) {
  for (const std::string& mark : options.missing.value_or(std::vector<std::string>())) {
    if (mark.find_first_not_of("0123456789") == std::string::npos) digits_may_be_missing_ = true;
  }
  const Label& label = schema_.label();
  const bool is_training = purpose == Purpose::kTraining;
  for (const Label& part : label.parts()) {
    labels_.emplace_back(part);
    if (part.column.empty()) continue;
    const bool has_numbers = part.task != Task::kMulticlass;
    label_cells_.push_back(want({part.column, purpose != Purpose::kPrediction, has_numbers, true}));
  }
  if (weight_field_) weight_cell_ = want({label.weight_column, is_training, true, true});
  if (time_field_) {
    const size_t cell = want({label.time_column, is_training, false, true});
    if (is_training) time_cell_ = cell;
  }

  const FeatureSet& all = schema_.feature_set();
  for (const Vocabulary& vocabulary : all.vocabularies) {
    IdMap& map = id_maps_[vocabulary.name];
    map.vocabulary = &vocabulary;
    for (size_t row = 0; row < vocabulary.keys.size(); ++row) {
      map.listed.emplace(vocabulary.keys[row], Vocabulary::kFirstRow + row);
    }
  }
  for (const Feature& feature : all.features) steps_.push_back(make_step(feature, all));
  std::ranges::remove_copy_if(steps_, std::back_inserter(steps_of_rest_), &Step::takes_one_value);
}

std::vector<std::optional<Cell::Use>> Encoder::uses_of_rest() const {
  using Use = Cell::Use;
  std::vector<std::optional<Use>> uses(columns_.size());
  const auto note = [&](size_t cell, Use use) {
    uses[cell] = uses[cell].value_or(use) == use ? use : Use::kText;
  };
  for (const size_t cell : label_cells_) note(cell, Use::kText);
  for (const std::optional<size_t> cell : {weight_cell_, time_cell_}) {
    if (cell) note(*cell, Use::kText);
  }
  for (const Step& step : steps_of_rest_) {
    if (step.kind == Step::Kind::kVector) note(step.cell, Use::kNumbers);
    if (step.kind == Step::Kind::kList || step.kind == Step::Kind::kTarget)
      note(step.cell, Use::kText);
    for (const CrossPart& part : step.parts) {
      if (!part.is_feature) note(part.position, Use::kText);
    }
  }
  return uses;
}

bool Encoder::could_be_label(std::string_view text) const {
  if (label_cells_.empty()) return true;
  try {
    return missing_.contains(bare(text)) || !std::isnan(labels_[0].encode(bare(text), '.'));
  } catch (const BadRow&) {
    return false;
  }
}

size_t Encoder::want(ColumnRequest::Wanted column) {
  const auto found = std::ranges::find(columns_, column.name, &ColumnRequest::Wanted::name);
  if (found == columns_.end()) {
    columns_.push_back(std::move(column));
    return columns_.size() - 1;
  }
  found->is_required = found->is_required || column.is_required;
  found->holds_numbers = found->holds_numbers || column.holds_numbers;
  return found - columns_.begin();
}

Encoder::Step Encoder::make_step(const Feature& feature, const FeatureSet& all) {
  using Kind = Step::Kind;
  Step step{.field = schema_.field_index(feature.field()),
            .raw_field = schema_.find_field(raw_field(feature)),
            .given_field = schema_.find_field(given_field(feature)),
            .feature = &feature};
  if (feature.has_ids()) step.ids = &id_maps_.at(all.vocabulary_of(feature).name);
  if (feature.type != FeatureType::kCross) {
    step.cell =
        want({.name = feature.column, .holds_numbers = feature.type == FeatureType::kNumber});
  }
  switch (feature.type) {
    case FeatureType::kId:
      step.kind = all.vocabulary_of(feature).grows() ? Kind::kKey : Kind::kId;
      break;
    case FeatureType::kIds:
    case FeatureType::kSequence:
      step.kind = Kind::kList;
      break;
    case FeatureType::kNumber:
      step.kind = feature.buckets > 0 ? Kind::kBucket : Kind::kNumber;
      break;
    case FeatureType::kVector:
      step.kind = Kind::kVector;
      break;
    case FeatureType::kCross:
      step.kind = Kind::kCross;
      break;
    case FeatureType::kTarget:
      step.kind = Kind::kTarget;
      for (const std::string& word : feature.words) {
        target_numbers_.emplace(word, static_cast<float>(target_numbers_.size() + 1));
      }
      break;
  }
  for (const std::string& name : feature.parts) {
    const auto earlier = std::ranges::find_if(steps_, [&](const Step& other) {
      return other.feature->name == name && other.feature->has_ids();
    });
    const bool is_feature = earlier != steps_.end();
    if (step.kind == Kind::kTarget && (!is_feature || !earlier->feature->is_list())) {
      fail("the tags {} belong to no sequence", quote(feature.name));
    }
    step.parts.push_back({is_feature, is_feature ? earlier->field : want({name})});
  }
  return step;
}

void Encoder::encode(std::span<const Cell> cells, Source source, Batch& batch,
                     Scratch& scratch) const {
  Row row(*this, cells, source, batch, scratch);
  try {
    row.encode_outcome();
    for (const Step& step : steps_) row.encode(step);
  } catch (const BadRow& bad) {
    row.reject(bad);
  }
}

void Encoder::encode_features(std::span<const size_t> features, std::span<const Cell> cells,
                              Batch& batch, Scratch& scratch) const {
  Row row(*this, cells, {}, batch, scratch);
  try {
    for (const size_t feature : features) row.encode(steps_[feature]);
  } catch (const BadRow& bad) {
    row.reject(bad);
  }
}

void Encoder::find_sources(size_t feature, std::vector<size_t>& features,
                           std::vector<size_t>& cells) const {
  if (std::ranges::count(features, feature) > 0) return;
  features.push_back(feature);
  const Step& step = steps_[feature];
  if (step.kind != Step::Kind::kCross) cells.push_back(step.cell);
  for (const CrossPart& part : step.parts) {
    if (part.is_feature) {
      find_sources(std::ranges::find(steps_, part.position, &Step::field) - steps_.begin(),
                   features, cells);
    } else {
      cells.push_back(part.position);
    }
  }
}

void Encoder::encode_columns(const WholeColumns& source, int64_t rows, Batch& batch) const {
  Scratch unused;
  Row writer(*this, {}, {}, batch, unused);
  std::vector<float> numbers(rows);
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::kKey || step.kind == Step::Kind::kId) {
      const std::span<uint64_t> ids = std::span(batch.columns[step.field].ids).first(rows);
      source.read_keys(step.cell, ids);
      if (step.kind == Step::Kind::kKey) continue;
      for (uint64_t& id : ids) id = step.ids->id_of(id);
    } else if (step.takes_one_value()) {
      source.read_numbers(step.cell, numbers);
      writer.encode_numbers(step, numbers);
    }
  }
}

void Encoder::encode_rest(std::span<const Cell> cells, Source source, Batch& batch,
                          Scratch& scratch) const {
  Row row(*this, cells, source, batch, scratch);
  row.encode_outcome();
  for (const Step& step : steps_of_rest_) row.encode(step);
}

void Encoder::keys_of(std::span<const std::string_view> texts, std::span<uint64_t> keys) const {
  const Row reader(*this);
  for (size_t i = 0; i < texts.size(); ++i) keys[i] = reader.key(texts[i]);
}

float Encoder::number_of(std::string_view text) const { return Row(*this).number(text); }

}  // namespace scull
