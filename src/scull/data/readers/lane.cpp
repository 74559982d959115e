#include "scull/data/readers/lane.h"

#include <csignal>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>

#include "scull/base/error.h"
#include "scull/base/interruption.h"
#include "scull/base/json_text.h"
#include "scull/base/random.h"

namespace scull {

uint64_t LaneSetup::seed_of(const Portion& portion) const {
  // A cache holds one pass for all epochs, so it must not matter which of them wrote it.
  const uint64_t pass = options.cache.folder.empty() ? options.sampling.seed : 0;
  return Random(reader().seed).fork(pass).fork(portion.file).fork(portion.first_line).next();
}

void LaneSetup::check_not_cancelled() const {
  check_interruption();
  if (is_cancelled) fail<Error>("the pass has been given up");
}

std::string LaneSetup::report_hang(const Subprocess& process) const {
  process.signal_group(SIGURG);
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  return fmt::format(
      "has given nothing for {} s. A Python reader shows above where it hung. If it is only slow, "
      "raise runner.reader_timeout",
      options.reader.loader.timeout_seconds);
}

Subprocess::Options LaneSetup::process_options(Descriptor& config) const {
  constexpr int kConfigDescriptor = 5;  // See python/scull/_workers/readers/config.py.
  const std::optional<ReaderRecord>& record = options.reader.record;
  const nlohmann::json tree =
      nlohmann::json::parse(reader().config.value_or(record ? record->config : ""), nullptr, false);
  const nlohmann::json given{{"path", reader().config_path},
                             {"folder", reader().config_folder},
                             {"tree", tree.is_object() ? tree : nlohmann::json::object()}};
  config = make_memory_file("scull-reader-config", json_text(given));

  Subprocess::Options process;
  process.descriptors[kConfigDescriptor] = config.number();
  process.environment["PYTHONHASHSEED"] = "0";
  // Pools of threads in each worker would only take cores from the step.
  for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
    if (std::getenv(name) == nullptr) process.environment[name] = "1";
  }
  return process;
}

}  // namespace scull
