#include "scull/backend/cpu/gemm.h"
#include "scull/backend/cpu/instruction_set.h"
#include "scull/cli/commands.h"
#include "scull/cli/named_model.h"
#include "scull/cli/output.h"
#include "scull/engine/benchmark.h"
#include "scull/job/load.h"
#include "scull/job/remote_config.h"
#include "scull/job/scoring_options.h"

namespace scull::cli {
namespace {

void bench_training(const Arguments& arguments) {
  FileSystem& file_system = any_file_system();
  const Job job = load_job(file_system, {.config_path = arguments.config,
                                         .overrides = arguments.overrides,
                                         .infer = false,
                                         .is_trial = true});
  SCULL_ASSERT(job.train.has_value());
  Context context(file_system, job.runtime);
  const TrainingSpeed speed = measure_training(context, *job.train, arguments.seconds);
  const double ceiling = cpu::measure_product_rate(context.team);
  const double share = speed.rows_per_second * speed.product_operations_per_row / ceiling;
  if (arguments.json) {
    return print_json({{"rows_per_second", speed.rows_per_second},
                       {"loader_rows_per_second", speed.loader_rows_per_second},
                       {"parser_bytes_per_second", speed.parser_bytes_per_second},
                       {"product_operations_per_row", speed.product_operations_per_row},
                       {"machine_gflops", ceiling / 1e9},
                       {"share_of_machine", share},
                       {"threads", job.runtime.threads},
                       {"instruction_set", cpu::instruction_set()}});
  }
  print_text(fmt::format(
      "training: {:.0f} rows/s\nloader alone: {:.0f} rows/s\nparser alone: {:.0f} MB/s\n"
      "matrix products: {:.0f}% of the {:.0f} GFLOP/s that {} threads reach in float32 with {}\n",
      speed.rows_per_second, speed.loader_rows_per_second, speed.parser_bytes_per_second / 1e6,
      100 * share, ceiling / 1e9, job.runtime.threads, cpu::instruction_set()));
}

/// Times each batch size that the arguments ask for, and prints it. `result` says what is timed.
void report_latency(const Arguments& arguments, int64_t usual_batch, Json result,
                    const std::function<ScoringSpeed(const LatencyRequest&)>& measure) {
  const std::vector<int64_t> sizes = arguments.bench_batches.empty()
                                         ? std::vector<int64_t>{1, 100, usual_batch}
                                         : arguments.bench_batches;
  for (const int64_t size : sizes) {
    const ScoringSpeed speed =
        measure({size, arguments.loops, arguments.seconds / static_cast<double>(sizes.size())});
    const Json figures{{"batch_size", size},
                       {"loops", speed.loops},
                       {"mean_seconds", speed.mean_seconds},
                       {"p50_seconds", speed.median_seconds},
                       {"median_seconds", speed.median_seconds},
                       {"p99_seconds", speed.p99_seconds},
                       {"rows_per_second", speed.rows_per_second}};
    result.update(figures);
    result["batches"].push_back(figures);
    if (arguments.json) continue;
    print_text(fmt::format(
        "batch {}: mean {:.4f} ms, p50 {:.4f} ms, p99 {:.4f} ms, {:.0f} rows/s, over {} calls\n",
        size, 1e3 * speed.mean_seconds, 1e3 * speed.median_seconds, 1e3 * speed.p99_seconds,
        speed.rows_per_second, speed.loops));
  }
  if (arguments.json) print_json(result);
}

void bench_onnx(Arguments arguments, const ScoringOptions& options, NamedModel& model) {
  verify::OnnxFile& file = model.onnx(options.runtime, /*is_timed=*/true);
  if (arguments.bench_batches.empty() && file.contract().batch > 0) {
    arguments.bench_batches = {file.contract().batch};
  }
  report_latency(arguments, options.data.batch_size,
                 {{"model", model.path()},
                  {"threads", options.runtime.threads},
                  {"provider", file.provider()}},
                 [&](const LatencyRequest& request) { return file.measure(request); });
}

void bench_scoring(const Arguments& arguments) {
  use_remote_overrides(arguments.overrides, arguments.model);
  FileSystem& file_system = any_file_system();
  const ScoringOptions options = scoring_options("", arguments.overrides);
  NamedModel model(file_system, arguments);
  if (model.is_onnx()) return bench_onnx(arguments, options, model);
  const SavedModel& saved = model.saved();
  Context context(file_system, options.runtime);
  report_latency(
      arguments, options.data.batch_size,
      {{"model", saved.folder()}, {"threads", options.runtime.threads}},
      [&](const LatencyRequest& request) { return measure_scoring(context, saved, request); });
}

}  // namespace

void bench(const Arguments& arguments) {
  if (arguments.config.empty() == arguments.model.empty()) {
    fail("give either a saved MODEL, to time scoring, or -m CONFIG, to time training");
  }
  if (arguments.model.empty() && (arguments.loops || !arguments.bench_batches.empty())) {
    fail("--loop and --batch time a saved MODEL. For training use --seconds and the config's keys");
  }
  return arguments.model.empty() ? bench_training(arguments) : bench_scoring(arguments);
}

}  // namespace scull::cli
