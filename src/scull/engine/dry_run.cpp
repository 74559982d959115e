#include "scull/engine/dry_run.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "scull/data/declared_slots.h"
#include "scull/data/encoder.h"
#include "scull/data/matching.h"
#include "scull/data/statistics.h"
#include "scull/engine/fit.h"
#include "scull/engine/label_file.h"
#include "scull/engine/slot_binding.h"
#include "scull/engine/training_rows.h"
#include "scull/store/table_budget.h"

namespace scull {
namespace {

constexpr int64_t kShownRows = 3;

/// Follows one slot through the batches.
class SlotTally {
 public:
  SlotTally(const Schema& schema, const Slot& slot) : ids_(slot), numbers_(slot) {
    const Field& field = schema.fields[slot.field];
    has_ids_ = field.kind == Field::Kind::kIds;
    has_numbers_ = !has_ids_;
    summary_ = {slot.name, slot.field == kLabelField ? "label" : has_ids_ ? "id" : "number"};
    is_task_ = knows_missing_ = slot.field == kLabelField && !schema.label().tasks.empty();
    if (field.name == kWeightField) summary_.type = "weight";
    if (!slot.is_list) return;
    summary_.type = "ids";
    padding_ = kNoId;
  }

  SlotTally(const Schema& schema, const Slot& slot, const Feature& feature)
      : SlotTally(schema, slot) {
    summary_.type = kFeatureTypeNames[static_cast<size_t>(feature.type)];
    knows_missing_ = feature.type != Feature::Type::kCross;
    is_list_ = feature.is_list();
    if (const std::optional<size_t> raw = schema.find_field(raw_field(feature))) {
      has_numbers_ = true;
      numbers_ = {slot.name, *raw, 0, schema.fields[*raw].width};
    }
    if (!feature.has_ids()) return;
    const Vocabulary& vocabulary = schema.feature_set().vocabulary_of(feature);
    padding_ = vocabulary.padding_id();
    missing_id_ = vocabulary.grows() ? Vocabulary::kMissingKey : Vocabulary::kMissingRow;
  }

  void add(const Batch& batch) {
    for (int64_t row = 0; row < batch.rows; ++row) {
      ++rows_;
      if (has_ids_) add_ids(batch.columns[ids_.field], row);
      if (has_numbers_) add_numbers(batch.columns[numbers_.field], row);
    }
  }

  const DistinctCount& distinct() const { return distinct_; }
  size_t field() const { return ids_.field; }

  SlotSummary summary() const {
    SlotSummary summary = summary_;
    if (knows_missing_)
      summary.missing = static_cast<double>(missing_) / static_cast<double>(rows_);
    if (has_ids_) summary.distinct = distinct_.estimate();
    if (moments_.count() > 0) summary.values = {least_, moments_.scaling().mean, most_};
    return summary;
  }

 private:
  void add_ids(const Column& column, int64_t row) {
    const auto ids = std::span(column.ids).subspan(row * column.width + ids_.offset, ids_.width);
    if (ids_.is_list) add_value(static_cast<float>(std::ranges::find(ids, kNoId) - ids.begin()));
    for (const uint64_t id : ids) {
      if (id == missing_id_ && !has_numbers_) ++missing_;
      if (id != missing_id_ && id != padding_) distinct_.add(id);
    }
  }

  void add_numbers(const Column& column, int64_t row) {
    const auto values =
        std::span(column.numbers).subspan(row * column.width + numbers_.offset, numbers_.width);
    if (is_task_ && values[0] == kUnknownLabel) {
      ++missing_;
      return;
    }
    if (std::isnan(values[0]) || (is_list_ && values[0] == 0)) ++missing_;
    for (const float value : values) {
      if (!std::isnan(value)) add_value(value);
    }
  }

  void add_value(float value) {
    moments_.add(value);
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }

  SlotSummary summary_;
  Slot ids_;
  Slot numbers_;
  bool has_ids_ = false;
  bool has_numbers_ = false;
  bool knows_missing_ = false;
  bool is_list_ = false;
  bool is_task_ = false;
  std::optional<uint64_t> padding_;
  std::optional<uint64_t> missing_id_;

  int64_t rows_ = 0;
  int64_t missing_ = 0;
  DistinctCount distinct_;
  Moments moments_;
  float least_ = INFINITY;
  float most_ = -INFINITY;
};

std::vector<SlotTally> tallies_for(const Schema& schema) {
  std::map<std::string, const Feature*> by_field;
  if (schema.features) {
    for (const Feature& feature : schema.features->features) by_field[feature.field()] = &feature;
  }
  std::vector<SlotTally> tallies;
  for (const Slot& slot : schema.slots) {
    if (slot.name.empty()) continue;  // A label that no column holds.
    const std::string& field = schema.fields[slot.field].name;
    if (const auto feature = by_field.find(field); feature != by_field.end()) {
      tallies.emplace_back(schema, slot, *feature->second);
    } else if (!schema.features || slot.field == kLabelField || field == kWeightField) {
      tallies.emplace_back(schema, slot);
    }
  }
  return tallies;
}

RowCount read_all(Context& context, std::string part, LoaderOptions options,
                  const std::function<void(const Batch&)>& use = nullptr) {
  options.sampling = {};
  options.cache = {};
  RowCount count{std::move(part)};
  Loader loader(context.file_system, context.team, options);
  for (Batch batch = loader.make_batch(); loader.next(batch); count.rows += batch.rows) {
    if (use) use(batch);
  }
  if (count.rows == 0) fail("{}: there is no {} row", options.files[0].path, count.part);
  count.rejected = loader.position().rows_rejected;
  return count;
}

RowCount read_validation(Context& context, const LoaderOptions& rows) {
  bool is_first = true;
  return read_all(context, "validation", rows, [&](const Batch& batch) {
    check_negatives(rows.schema, batch, rows.files[0].path, std::exchange(is_first, false));
  });
}

RowCount read_test(Context& context, std::string part, const DataPass& test, LoaderOptions rows) {
  LabelFile labels(context.file_system, test, rows);
  ScoredRows unscored;
  RowCount count = read_all(context, std::move(part), rows,
                            [&](const Batch& batch) { labels.attach(batch, unscored); });
  labels.finish();
  return count;
}

int64_t weight_bytes(const Model& model, const std::vector<SlotTally>& tallies, DType dtype,
                     const Optimizer& optimizer) {
  auto bytes = static_cast<int64_t>(fixed_weight_bytes(model.graph, dtype, optimizer));
  const std::vector<TableGroup> groups = group_tables(model.graph);
  for (const TableGroup& group : groups) {
    if (!group.tables[0].growth) continue;
    DistinctCount ids;
    for (const SlotTally& tally : tallies) {
      if (std::ranges::count(group.id_inputs, model.schema.fields[tally.field()].name) > 0) {
        ids.merge(tally.distinct());
      }
    }
    const TableBudget budget = table_budget(groups, group, dtype, optimizer);
    bytes += std::min(ids.estimate() + 2, budget.most_rows) * budget.row_bytes;
  }
  return bytes;
}

}  // namespace

DryRun dry_run(Context& context, const TrainJob& job, const std::vector<DataPass>& tests) {
  FileSystem& file_system = context.file_system;
  const TrainJob train = bind_slots(context, job);
  DryRun run{fit_model(context, train)};

  LoaderOptions options = training_rows(file_system, train, run.model, 0);
  if (options.reader.slots && reads_slots_by_name(options.schema, options.reader)) {
    // The slots are shown under the names that the files have for them.
    run.model.schema = options.schema = as_declared(options.schema, *options.reader.slots);
  }
  options.schema = with_raw_fields(options.schema);
  run.first_rows = Batch(options.schema);
  std::vector<SlotTally> tallies = tallies_for(options.schema);
  const RowCount training = read_all(context, "training", options, [&](const Batch& batch) {
    check_negatives(options.schema, batch, train.data.path, run.first_rows.rows == 0);
    run.first_rows.append(batch, {0, std::min(batch.rows, kShownRows - run.first_rows.rows)});
    context.team.run([&](Share share) {
      const Range ours = share.of(std::ssize(tallies));
      for (SlotTally& tally : std::span(tallies).subspan(ours.begin, ours.size())) tally.add(batch);
    });
  });
  run.counts.push_back(training);
  for (const SlotTally& tally : tallies) run.slots.push_back(tally.summary());

  for (int64_t phase = 1; phase < train.phase_count(); ++phase) {
    run.counts.push_back(read_all(context, "training " + train.phase(phase).log.phase,
                                  training_rows(file_system, train, run.model, 0, phase)));
  }
  int64_t rows_in_files = training.rows;
  if (train.validation_data.exists()) {
    run.counts.push_back(read_validation(context, validation_rows(file_system, train, run.model)));
    if (train.validation_data.path.empty()) rows_in_files += run.counts.back().rows;
  }
  for (const DataPass& test : tests) {
    run.counts.push_back(read_test(
        context, &test == tests.data() ? "test" : "test " + test.log.phase, test,
        bind_slots(context, LoaderOptions{.files = test.files(file_system),
                                          .schema = run.model.schema,
                                          .reader = test.reader.applied_to(options.reader),
                                          .max_bad_rows = test.max_bad_rows})));
  }
  run.weight_bytes = weight_bytes(run.model, tallies, context.dtype(), train.optimizer);
  run.shuffle_bytes =
      std::min(options.sampling.shuffle_window, rows_in_files) * run.model.schema.row_bytes();
  return run;
}

}  // namespace scull
