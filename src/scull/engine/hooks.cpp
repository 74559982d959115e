#include "scull/engine/hooks.h"

#include <cmath>

#include "scull/base/json_text.h"
#include "scull/engine/hook_weights.h"
#include "scull/engine/report_json.h"
#include "scull/job/hook_worker.h"

namespace scull {
namespace {

using nlohmann::json;
using Json = nlohmann::ordered_json;

class RunnerHook final : public TrainObserver {
 public:
  explicit RunnerHook(const Hook& hook) : path_(hook.path), worker_(hook) {
    const json every = worker_.call("every_steps")["every_steps"];
    expect(every.is_number_integer() && every.get<int64_t>() >= 0);
    every_steps_ = every.get<int64_t>();
  }

  int64_t every_steps() const override { return every_steps_; }
  void on_epoch_start(const RunStatus& status, Guidance& guidance) override {
    call("on_epoch_start", status, guidance);
  }
  void on_step(const RunStatus& status, Guidance& guidance) override {
    call("on_step", status, guidance);
  }
  void on_epoch_end(const RunStatus& status, Guidance& guidance) override {
    call("on_epoch_end", status, guidance);
  }

 private:
  void expect(bool holds) const {
    if (!holds) fail("the hook Runner of {} wrote into Scull's channel", path_);
  }

  void call(const std::string& method, const RunStatus& status, Guidance& guidance) {
    json reply = worker_.call(method, {{"epoch", status.epoch},
                                       {"steps", status.steps},
                                       {"rows", status.rows},
                                       {"learning_rate", status.learning_rate},
                                       {"metrics", status.training},
                                       {"validation", status.validation},
                                       {"memory", guidance.memory}});
    expect(reply["learning_rate"].is_number() && reply["stop"].is_boolean() &&
           reply["memory"].is_string());
    guidance.memory = reply["memory"].get<std::string>();
    guidance.is_stopped = guidance.is_stopped || reply["stop"].get<bool>();
    const auto rate = reply["learning_rate"].get<double>();
    if (rate == status.learning_rate) return;
    const double scale = guidance.rate_scale * (rate / status.learning_rate);
    if (!std::isfinite(scale) || scale <= 0) {
      fail("the hook Runner of {} cannot change the learning rate from {} to {}", path_,
           status.learning_rate, rate);
    }
    guidance.rate_scale = scale;
  }

  std::string path_;
  HookWorker worker_;
  int64_t every_steps_ = 0;
};

}  // namespace

void run_startup_hook(const Hook& hook, const Model& model, Store& store) {
  HookWeights weights(model, store);
  HookWorker(hook).call("initialize", weights.describe(),
                        [&](const Message& request) { return weights.answer(request); });
}

std::unique_ptr<TrainObserver> make_runner_hook(const Hook& hook) {
  return std::make_unique<RunnerHook>(hook);
}

void run_terminal_hook(const Job& job, const std::optional<TrainReport>& trained,
                       const std::vector<Report>& scored) {
  if (!job.terminal_hook) return;
  Json result = Json::object();
  if (trained) {
    result = to_json(*trained);
    result["train"] = to_json(*trained);
    result.update(outcome_to_json(*trained));
  }
  for (const Report& report : scored) result["infer"].push_back(to_json(report));
  if (!scored.empty()) {
    Json last = to_json(scored.back());
    for (const char* key : {"rows", "rows_rejected", "seconds", "rows_per_second"}) {
      if (trained) last.erase(key);
    }
    result.erase("segments");
    result.update(last);
  }
  if (!job.name.empty()) result["runner"] = job.name;
  if (job.infer && !job.name.empty()) result["phase"] = job.infer->data.log.phase;
  HookWorker(*job.terminal_hook).call("finish", {{"result", json_text(result)}});
}

}  // namespace scull
