#include "scull/retrieval/retrieve.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/output_file.h"
#include "scull/base/stopwatch.h"
#include "scull/base/text.h"
#include "scull/data/encoder.h"
#include "scull/data/retrieval.h"
#include "scull/engine/score_file.h"
#include "scull/engine/scorer.h"
#include "scull/models/catalogue.h"
#include "scull/retrieval/item_index.h"
#include "scull/retrieval/tower.h"

namespace scull::retrieval {
namespace {

/// Has the loader read the ids that a row excludes, as one more feature or from a slot.
class Exclusions {
 public:
  Exclusions(const std::string& column, LoaderOptions& rows) {
    if (column.empty()) return;
    rows.schema.features ? add_feature(column, rows.schema) : find_slot(column, rows.schema);
  }

  std::vector<uint64_t> keys_of(const Batch& batch, int64_t row, int64_t rows_before) const {
    if (!field_) return {};
    if (length_field_ && batch.columns[*length_field_].numbers[row] > kWidestFeature) {
      fail("row {} excludes more than the limit of {} items", rows_before + row + 1,
           kWidestFeature);
    }
    const Column& column = batch.columns[*field_];
    const auto ids = std::span(column.ids).subspan(row * column.width, column.width);
    return {ids.begin(), std::ranges::find(ids, padding_)};
  }

 private:
  void add_feature(const std::string& column, Schema& schema) {
    const std::string name = "--exclude";
    FeatureSet set = schema.feature_set();
    Feature list{.name = name,
                 .type = Feature::Type::kIds,
                 .column = column,
                 .vocabulary = name,
                 .width = kWidestFeature,
                 .has_max_len = true,
                 .separator = "|"};
    for (const Feature& feature : set.features) {
      if (feature.column != column || !feature.is_list()) continue;
      list.separator = feature.separator;
      list.weighted = feature.weighted;
    }
    set.vocabularies.push_back({.name = name});
    set.features.push_back(list);
    schema = schema_of(std::move(set));
    length_field_ = schema.fields.size();
    schema.fields.push_back({raw_field(list)});
    field_ = schema.field_index(list.field());
    padding_ = Vocabulary::kPaddingKey;
  }

  void find_slot(const std::string& name, const Schema& schema) {
    field_ = schema.find_field(name);
    if (field_ && schema.fields[*field_].kind == Field::Kind::kIds) {
      if (name != kHistoryField) return;
      return log::warn("--exclude {} sees only what the model does: the last {} items", name,
                       schema.fields[*field_].width);
    }
    std::vector<std::string> names;
    for (const Field& field : schema.fields) {
      if (field.kind == Field::Kind::kIds) names.push_back(field.name);
    }
    fail("--exclude {}: this model's rows have ids only in {}", quote(name), list_names(names));
  }

  std::optional<size_t> field_;
  std::optional<size_t> length_field_;
  uint64_t padding_ = kNoId;
};

}  // namespace

Report retrieve(Context& context, const SavedModel& saved, const DataPass& users,
                const RetrieveRequest& request, const PredictOptions& options) {
  const Stopwatch stopwatch;
  check_has_towers(saved.manifest().model);
  const ItemIndex index(context.file_system, request.index, saved.digest());
  const std::unique_ptr<Store> store = load_store(context, saved);
  Tower tower(context, saved.manifest(), *store, kUserVector);
  LoaderOptions rows = tower.rows_of(users);
  rows.keep = options.keep;
  const Exclusions exclusions(request.exclude, rows);
  std::vector<DataFile> inputs = rows.files;
  inputs.push_back({request.index});
  check_output_destroys_nothing(context.file_system, options.out, inputs);

  OutputFile out(context.file_system, options.out);
  out.write(leading_csv_cells(options.keep, options.verbatim) + "row,rank,item,similarity\n");
  Report report{.model = saved.folder()};
  std::vector<std::string> parts(context.team.size());
  tower.embed(rows, [&](const Batch& batch, std::span<const float> vectors) {
    const int64_t width = std::ssize(vectors) / batch.rows;
    context.team.run([&](Share share) {
      const Range ours = share.of(batch.rows);
      for (int64_t row = ours.begin; row < ours.end; ++row) {
        const std::string kept = leading_csv_cells(
            std::span(batch.kept).subspan(row * batch.kept_width, batch.kept_width),
            options.verbatim);
        int64_t rank = 0;
        for (const Hit& hit : index.search(vectors.subspan(row * width, width), request.count,
                                           exclusions.keys_of(batch, row, report.rows))) {
          parts[share.index] +=
              fmt::format("{}{},{},{},{}\n", kept, report.rows + row + 1, ++rank,
                          csv_cell(index.id_of(hit), options.verbatim), hit.similarity);
        }
      }
    });
    for (std::string& part : parts) out.write(std::exchange(part, {}));
    report.rows += batch.rows;
  });
  if (report.rows == 0) fail("{}: there is no user to retrieve for", users.path);
  out.commit();
  report.seconds = stopwatch.seconds();
  return report;
}

}  // namespace scull::retrieval
