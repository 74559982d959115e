// The lines of PaddleRec's ncf and youtube_dnn, in which each slot is a cell.

#include <algorithm>

#include "scull/base/text.h"
#include "scull/data/formats/comma_cells.h"
#include "scull/data/formats/values.h"
#include "scull/data/retrieval.h"

namespace scull::formats::recall_cells_format {
namespace {

/// A cell is a label, an id, or numbers with commas between them. A last cell that is the label may
/// be absent from rows to score.
class CellParser final : public RowParser {
 public:
  CellParser(const Schema& schema, std::vector<size_t> order, char separator, bool needs_label)
      : fields_(schema.fields),
        order_(std::move(order)),
        separator_(separator),
        needs_label_(needs_label) {}

  void parse(std::string_view line, Batch& batch) override {
    const int64_t cells = count_cells(line);
    const bool may_lack_one = !needs_label_ && order_.back() == kLabelField;
    if (cells != std::ssize(order_) && !(may_lack_one && cells + 1 == std::ssize(order_))) {
      throw BadRow(fmt::format("the line has {} cells, and must be {}", cells, layout()));
    }
    batch.columns[kLabelField].numbers[batch.rows] = 0;
    for (const size_t index : order_) {
      const Field& field = fields_[index];
      Column& column = batch.columns[index];
      const std::string_view text = trim(next_part(line, separator_));
      if (field.kind == Field::Kind::kIds) {
        column.ids[batch.rows] = parse_id(text, field.id_count, field.name);
      } else if (field.kind == Field::Kind::kNumbers) {
        read_vector(text, field, &column.numbers[batch.rows * field.width]);
      } else if (needs_label_) {
        column.numbers[batch.rows] = parse_label(text, field.name);
      }
    }
  }

  std::string cell(std::string_view line, std::string_view column) const override {
    for (size_t position = 0; position < order_.size(); ++position) {
      const std::string_view text = trim(next_part(line, separator_));
      if (column == fields_[order_[position]].name || column == std::to_string(position + 1)) {
        return std::string(text);
      }
    }
    throw BadRow(fmt::format("there is no column {}. A line is {}", quote(column), layout()));
  }

 private:
  /// Cells are long, and a search skips along them faster than a count does.
  int64_t count_cells(std::string_view line) const {
    int64_t cells = 1;
    for (size_t at = 0; (at = line.find(separator_, at)) != std::string_view::npos; ++at) ++cells;
    return cells;
  }

  static void read_vector(std::string_view text, const Field& field, float* out) {
    const auto check_count = [&] {
      if (const int64_t count = std::ranges::count(text, ',') + 1; count != field.width) {
        reject(field.name, "it has {} numbers and must have {}", count, field.width);
      }
    };
    std::string_view rest = text;
    try {
      for (float& number : std::span(out, field.width)) {
        number = static_cast<float>(next_number(rest, field.name));
      }
    } catch (const BadRow&) {
      check_count();
      throw;
    }
    if (!rest.empty() || text.ends_with(',')) check_count();
  }

  std::string layout() const {
    std::vector<std::string> names;
    names.reserve(order_.size());
    for (const size_t field : order_) names.push_back(fields_[field].name);
    return join(names, std::string(1, separator_));
  }

  std::vector<Field> fields_;
  std::vector<size_t> order_;
  char separator_;
  bool needs_label_;
};

std::unique_ptr<RowParser> parse_pairs(const Schema& schema, const ReaderSpec& /*reader*/,
                                       bool needs_label) {
  const std::vector<Field>& fields = schema.fields;
  if (fields.size() != 3 || schema != pair_schema(fields[1].id_count, fields[2].id_count)) {
    fail("the format ncf gives a user and an item, which only ncf reads");
  }
  return std::make_unique<CellParser>(schema, std::vector<size_t>{1, 2, kLabelField}, ',',
                                      needs_label);
}

std::unique_ptr<RowParser> parse_vectors(const Schema& schema, const ReaderSpec& /*reader*/,
                                         bool needs_label) {
  const std::vector<Field>& fields = schema.fields;
  if (fields.size() != 5 ||
      schema !=
          vector_schema({fields[1].width, fields[2].width, fields[3].width}, fields[4].id_count)) {
    fail("the format youtube gives three vectors and an item, which only youtube_dnn reads");
  }
  return std::make_unique<CellParser>(schema, std::vector<size_t>{1, 2, 3, 4}, ';', needs_label);
}

const Registration<Format> kFormats{{.name = "ncf", .make_parser = parse_pairs},
                                    {.name = "youtube", .make_parser = parse_vectors}};

}  // namespace
}  // namespace scull::formats::recall_cells_format
