#include "scull/dist/tally.h"

#include <chrono>

#include "scull/base/error.h"
#include "scull/base/file_system.h"
#include "scull/dist/reports.h"

namespace scull::dist {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally::Kept, started, generations, first_rows, last_rows,
                                   rejected)

namespace {

using Json = nlohmann::ordered_json;

/// The same for all processes of a machine.
double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Json json_of(const wire::Usage& usage) {
  return {{"cpu_seconds", usage.cpu_seconds()},
          {"peak_memory_bytes", usage.peak_memory_bytes()},
          {"bytes_sent", usage.bytes_sent()},
          {"bytes_received", usage.bytes_received()}};
}

}  // namespace

Tally::Tally(const Node& node, int job)
    : node_(node),
      kept_{.started = now()},
      workers_(node.placement.workers),
      servers_(node.placement.is_collective ? 0 : node.placement.shard_count()) {
  if (node.placement.launch_folder.empty()) return;
  path_ = join_path(node.placement.launch_folder, fmt::format("job-{}.json", job));
  if (!local_file_system().info(path_)) return;
  nlohmann::json::parse(local_file_system().read_all(path_)).get_to(kept_);
}

void Tally::keep() const {
  if (path_.empty()) return;
  FileSystem& file_system = local_file_system();
  const std::unique_ptr<WritableFile> draft = file_system.create(path_ + ".draft");
  draft->append(nlohmann::json(kept_).dump());
  draft->close();
  file_system.rename(path_ + ".draft", path_);
}

void Tally::begin_pass(const std::string& pass, int64_t rows, int64_t rows_rejected) {
  if (!has_begun()) kept_.first_rows = rows;
  kept_.last_rows = rows;
  kept_.rejected.try_emplace(pass, rows_rejected, rows_rejected);
  keep();
}

void Tally::end_pass(const std::string& pass, int64_t rows, int64_t rows_rejected, double seconds) {
  kept_.last_rows = rows;
  kept_.rejected[pass].second = rows_rejected;
  training_seconds_ += seconds;
  keep();
}

void Tally::add_batch(const wire::StepReport& report) {
  Process& worker = workers_.at(report.worker());
  worker.rows += report.rows();
  ++worker.batches;
}

void Tally::add_usage(Rank rank, const wire::Usage& before, const wire::Usage& after) {
  dist::add_usage(before, after, (rank.is_server ? servers_ : workers_).at(rank.index).usage);
}

void Tally::add_staleness(const wire::News& totals, int64_t bound) {
  sum_staleness(totals, staleness_);
  staleness_bound_ = bound;
}

int64_t Tally::rows_rejected() const {
  int64_t total = 0;
  for (const auto& [pass, counts] : kept_.rejected) total += counts.second - counts.first;
  return total;
}

double Tally::seconds() const { return now() - kept_.started; }

Json Tally::to_json() const {
  Json result{{"mode", to_string(node_.spec.mode)},
              {"rewinds", std::max<int64_t>(kept_.generations - 1, 0)},
              {"training_seconds", training_seconds_},
              {"workers", Json::array()},
              {"servers", Json::array()}};
  for (const Process& worker : workers_) {
    Json entry{{"rows", worker.rows}, {"batches", worker.batches}};
    entry.update(json_of(worker.usage));
    entry.update({{"pushes", worker.usage.pushes()},
                  {"dense_fetches", worker.usage.dense_fetches()},
                  {"most_queued", worker.usage.most_queued()},
                  {"most_calls", worker.usage.most_calls()},
                  {"retries", worker.usage.retries()}});
    result["workers"].push_back(entry);
  }
  for (const Process& server : servers_) result["servers"].push_back(json_of(server.usage));
  if (const auto count = static_cast<double>(staleness_.staleness_count()); count > 0) {
    result["staleness"] = {{"mean", static_cast<double>(staleness_.staleness_sum()) / count},
                           {"most", staleness_.most_staleness()},
                           {"bound", staleness_bound_}};
  }
  return result;
}

}  // namespace scull::dist
