#include "scull/verify/device_table.h"

#include <cmath>

#include "scull/engine/score_file.h"
#include "scull/engine/scorer.h"
#include "scull/engine/slot_binding.h"
#include "scull/verify/device_scores.h"
#include "scull/verify/kit.h"

namespace scull::verify {
namespace {

/// A kit's expected scores, batch by batch.
class ExpectedScores {
 public:
  ExpectedScores(FileSystem& file_system, const Kit& kit, const Label& label, std::string data_path)
      : kit_(kit), data_path_(std::move(data_path)), reader_(file_system, kit.expected, label) {}

  std::span<const float> next(int64_t rows) {
    scores_.clear();
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<const double> read = reader_.next();
      if (read.empty()) refuse(fmt::format("it has more rows than {}", kit_.expected));
      scores_.insert(scores_.end(), read.begin(), read.end());
    }
    return scores_;
  }

  /// Other labels, or the same in another order, would give these scores other metrics.
  void check(const Comparison& comparison) const {
    if (comparison.rows != kit_.rows) {
      refuse(fmt::format("it has {} rows, and the kit {}", comparison.rows, kit_.rows));
    }
    constexpr double kRounding = 1e-6;
    const MetricValues& then = kit_.table[0].measured.metrics;
    const MetricValues& now = comparison.outcomes[0].measured.metrics;
    for (const std::string name : {"auc", "logloss", "rmse"}) {
      if (then.contains(name) && now.contains(name) &&
          std::abs(now.at(name) - then.at(name)) > kRounding * std::abs(then.at(name))) {
        refuse(fmt::format("the expected scores get {} {:.6f} on it, and got {:.6f}", name,
                           now.at(name), then.at(name)));
      }
    }
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    fail("{} is not the data that the kit was made from: {}", data_path_, reason);
  }

  const Kit& kit_;
  std::string data_path_;
  ScoreReader reader_;
  std::vector<float> scores_;
};

}  // namespace

Comparison measure_device(Context& context, const Manifest& manifest, const DataPass& data,
                          const std::string& folder,
                          const std::function<Baseline(LoaderOptions)>& baseline) {
  FileSystem& file_system = context.file_system;
  const std::optional<Kit> kit = find_kit(file_system, folder);
  DeviceScores device(file_system, kit ? kit->results : folder);
  const Schema& schema = manifest.model.schema;
  const bool may_lack_labels = kit && kit->table[0].measured.metrics.empty();
  Baseline first{may_lack_labels
                     ? rows_to_compare(context, manifest, data)
                     : bind_slots(context, loader_options(file_system, manifest, data), &manifest)};
  std::optional<ExpectedScores> expected;
  if (kit) {
    expected.emplace(file_system, *kit, schema.label(), data.path);
    first.source.score = [&](const IndexedBatch& rows) { return expected->next(rows.batch.rows); };
  } else {
    first = baseline(first.rows);
  }
  const ScoreSource last{"Ascend (ais_bench)", [&](const IndexedBatch& rows) {
                           return device.next(rows.batch.rows * schema.score_width());
                         }};
  Comparison comparison =
      compare(context, first.rows, data, first.table_groups, {first.source, last});
  if (expected) expected->check(comparison);
  device.finish();
  const Outcome measured = comparison.outcomes.back();
  if (measured.invalid_rows > 0) {
    fail(
        "{}: {} of the scores are not finite or out of range, first that of row {}. Either a "
        "tensor overflowed float16, or these are .bin files of another type than float32",
        device.folder(), measured.invalid_rows, measured.difference.row);
  }
  if (kit) {
    comparison.outcomes = kit->table;
    comparison.outcomes.push_back(measured);
  }
  return comparison;
}

}  // namespace scull::verify
