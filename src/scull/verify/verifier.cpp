#include "scull/verify/verifier.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "scull/base/log.h"
#include "scull/engine/scorer.h"
#include "scull/onnx/draft.h"
#include "scull/process/scratch_folder.h"
#include "scull/verify/onnx_file.h"

namespace scull::verify {
namespace {

/// For scores up to 1. Accelerators' providers multiply in float16 or TF32.
constexpr double kCpuTolerance = 1e-5;
constexpr double kAcceleratorTolerance = 1e-2;

/// Scull's side of the table.
class OwnScorers {
 public:
  OwnScorers(Context& context, const SavedModel& saved, const LoaderOptions& rows)
      : context_(context), saved_(saved), rows_(rows), weights_(load_store(context, saved)) {}

  const std::vector<TableGroup>& table_groups() const { return weights_->table_groups(); }

  /// Or else by `other`, which has other weights and must outlive this.
  ScoreSource source(std::string name, Precision precision, const SavedModel* other = nullptr) {
    const Precision usual = std::exchange(context_.runtime.precision, precision);
    Scorer& scorer =
        scorers_.emplace_back(context_, other != nullptr ? *other : saved_, rows_.schema,
                              rows_.batch_size, false, other != nullptr ? nullptr : weights_.get());
    context_.runtime.precision = usual;
    return {std::move(name), [this, &scorer](const IndexedBatch& indexed) {
              return scorer.score(indexed, rows_.files).scores;
            }};
  }

 private:
  Context& context_;
  const SavedModel& saved_;
  const LoaderOptions& rows_;
  std::unique_ptr<Store> weights_;
  std::deque<Scorer> scorers_;
};

std::string fault_of(const Outcome& outcome, const Outcome& baseline, Difference difference,
                     double tolerance, const std::string& data_path) {
  if (outcome.invalid_rows > 0) {
    return fmt::format("{} gives no valid score for {} rows of {}, first for row {}", outcome.name,
                       outcome.invalid_rows, data_path, difference.row);
  }
  if (difference.size <= tolerance) return "";
  return fmt::format(
      "{} differs from {} by {:.2e} for row {} of {}, and the tolerance is {:.3g}. If that will "
      "do, raise --tolerance",
      outcome.name, baseline.name, difference.size, difference.row, data_path, tolerance);
}

}  // namespace

Verifier::Verifier(Context& context, VerifyOptions options, const std::string& destination)
    : context_(context), options_(std::move(options)) {
  if (options_.tolerance && !(std::isfinite(*options_.tolerance) && *options_.tolerance >= 0)) {
    fail("--tolerance must be a number from 0 up, but is {}", *options_.tolerance);
  }
  if (context.runtime.precision == Precision::kFloat64) {
    fail("--verify compares with float32. Remove runner.precision");
  }
  if (!options_.kit.empty()) kit_.emplace(context.file_system, options_.kit, destination);
  for (std::string& name : options_.providers) name = runtime_.provider_named(name);
}

std::vector<std::pair<std::string, OnnxRuntime::Session>> Verifier::open_sessions(
    const std::string& path) {
  std::vector<std::pair<std::string, OnnxRuntime::Session>> sessions;
  for (const std::string& provider : runtime_.providers()) {
    const bool is_named = std::ranges::count(options_.providers, provider) > 0;
    if (!is_named && !options_.providers.empty()) continue;
    try {
      sessions.emplace_back(
          provider, runtime_.open(path, {.provider = provider, .threads = context_.team.size()}));
    } catch (const InputError& error) {
      if (is_named || provider == kCpuProvider) throw;
      log::warn("{}. It is left out", error.what());
    }
  }
  return sessions;
}

Verdict Verifier::verify(const SavedModel& saved, onnx::Export& exported, onnx::TableType tables,
                         const std::string& path, const DataPass& data) {
  const ExportContract& contract = exported.contract;
  const LoaderOptions bound = rows_to_compare(context_, saved.manifest(), data);
  const LoaderOptions rows = rows_for_export(contract, bound);
  LoaderOptions own_rows = rows;
  own_rows.schema = bound.schema;
  log::info("verifying on {} with ONNX Runtime {}", data.path, runtime_.version());
  const auto sessions = open_sessions(path);

  HalfSimulation half(exported.network, /*watches_ranges=*/!options_.target.empty());
  const ScratchFolder scratch;
  const onnx::Draft half_file(context_.file_system, exported.network,
                              join_path(scratch.path(), "float16.onnx"));
  exported.network = {};
  const OnnxRuntime::Session half_session =
      runtime_.open(half_file.path(), {.threads = context_.team.size(), .is_verbatim = true});

  std::optional<SavedModel> rounded;
  OwnScorers own(context_, saved, own_rows);
  const ExportEncoder encoder(contract);
  std::vector<Call> calls;
  std::vector<float> scores;
  const auto without_padding = [&](std::vector<float> padded, const IndexedBatch& indexed) {
    scores = std::move(padded);
    const auto count = static_cast<size_t>(indexed.batch.rows * bound.schema.score_width());
    SCULL_ASSERT(scores.size() >= count);
    return std::span<const float>(scores).first(count);
  };

  // The first source also encodes the batch for the others.
  const ScoreSource exact = own.source("Scull float32", Precision::kFloat32);
  std::vector<ScoreSource> sources;
  sources.emplace_back(exact).score = [&](const IndexedBatch& indexed) {
    const std::span<const float> expected = exact.score(indexed);
    calls = calls_for(encoder, contract.batch, indexed.batch);
    if (kit_) kit_->add(calls, expected);
    return expected;
  };
  sources.push_back(own.source("Scull bfloat16", Precision::kBfloat16));
  size_t baseline = 0;
  if (tables != onnx::TableType::kFloat32) {
    if (!options_.tolerance) baseline = sources.size();
    rounded.emplace(onnx::with_rounded_tables(saved, tables));
    sources.push_back(own.source(
        fmt::format("Scull, {} tables", tables == onnx::TableType::kInt8 ? "int8" : "float16"),
        Precision::kFloat32, &*rounded));
  }
  sources.push_back({"Simulated float16", [&](const IndexedBatch& indexed) {
                       OnnxRuntime::Result result = runtime_.run(half_session, calls, 2);
                       half.observe(result.outputs[1]);
                       return without_padding(std::move(result.outputs[0]), indexed);
                     }});
  const size_t first_runtime = sources.size();
  for (const auto& opened : sessions) {
    const auto score = [&](const IndexedBatch& indexed) {
      return without_padding(std::move(runtime_.run(opened.second, calls).outputs[0]), indexed);
    };
    sources.push_back({"ONNX Runtime " + opened.first, score, baseline});
  }

  if (kit_) kit_->begin(contract);
  Verdict verdict{compare(context_, rows, data, own.table_groups(), sources)};
  verdict.overflows = half.overflows();
  const std::vector<Outcome>& outcomes = verdict.comparison.outcomes;
  const double scale = std::max(1.0, verdict.comparison.largest_score);
  verdict.tolerance = options_.tolerance.value_or(kCpuTolerance * scale);
  for (size_t index = 0; index < sessions.size() && verdict.fault.empty(); ++index) {
    const Outcome& outcome = outcomes[first_runtime + index];
    const bool is_loose = !options_.tolerance && sessions[index].first != kCpuProvider;
    verdict.fault =
        fault_of(outcome, outcomes[baseline], outcome.from_baseline,
                 is_loose ? kAcceleratorTolerance * scale : verdict.tolerance, data.path);
  }
  if (kit_) kit_->finish(verdict.comparison);
  return verdict;
}

void Verifier::commit() {
  if (kit_) kit_->commit();
}

}  // namespace scull::verify
