#include "scull/bindings/loaded_model.h"

#include "scull/base/interruption.h"
#include "scull/base/json_text.h"
#include "scull/checkpoint/find_model.h"
#include "scull/checkpoint/model_copy.h"
#include "scull/engine/evaluate.h"
#include "scull/engine/predict.h"
#include "scull/engine/report_json.h"
#include "scull/job/remote_config.h"
#include "scull/job/scoring_options.h"

namespace scull::bindings {
namespace {

nlohmann::ordered_json describe(const SavedModel& saved) {
  const Manifest& manifest = saved.manifest();
  const Schema& schema = manifest.model.schema;
  std::vector<std::string> features;
  if (schema.features) {
    for (const Feature& feature : schema.features->features) features.push_back(feature.name);
  }
  TrainReport report;
  report.history = manifest.history;
  const Label& label = schema.label();
  return {{"name", manifest.model.name},
          {"digest", saved.digest()},
          {"task", kTaskNames[static_cast<size_t>(label.task)]},
          {"label", label.column},
          {"classes", label.classes},
          {"tasks", label.tasks.empty() ? std::vector<std::string>() : label.score_names()},
          {"features", features},
          {"score_width", schema.score_width()},
          {"metrics", manifest.metrics},
          {"history", outcome_to_json(report)["history"]}};
}

/// Also hands over the accounts for remote paths that the request names.
ScoringOptions prepare(const ScoringRequest& request, const SavedModel& saved) {
  use_remote_overrides(request.overrides, saved.folder());
  return scoring_options(request.data, request.overrides,
                         {request.reader, saved.manifest().model.name});
}

}  // namespace

/// The sole use of the model, with threads and weights that suit the runtime.
class LoadedModel::Turn {
 public:
  Turn(LoadedModel& model, const Runtime& runtime) : model_(model), lock_(model.lock()) {
    model.context_.emplace(any_file_system(), runtime);
  }
  ~Turn() { model_.context_.reset(); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  Context& context() {
    SCULL_ASSERT(model_.context_.has_value());
    return *model_.context_;
  }

  const Store* weights() {
    std::unique_ptr<Store>& store = model_.weights_;
    const int threads = context().team.size();
    if (!store || store->dtype() != context().dtype() || model_.threads_of_weights_ != threads) {
      store.reset();
      store = load_store(context(), model_.saved());
      model_.threads_of_weights_ = threads;
    }
    return store.get();
  }

 private:
  LoadedModel& model_;
  std::unique_lock<std::timed_mutex> lock_;
};

std::string LoadedModel::open(const std::string& path) {
  return json_text(describe(saved_.emplace(open_saved_model(any_file_system(), path))));
}

std::string LoadedModel::load(const std::string& path, const std::vector<std::string>& overrides) {
  use_remote_overrides(overrides, path);
  std::string description = open(path);
  Turn(*this, scoring_options("", overrides).runtime).weights();
  return description;
}

std::string LoadedModel::evaluate(const ScoringRequest& request) {
  const ScoringOptions options = prepare(request, saved());
  Turn turn(*this, options.runtime);
  return json_text(
      to_json(scull::evaluate(turn.context(), saved(), options.data, nullptr, turn.weights())));
}

std::vector<float> LoadedModel::predict(const ScoringRequest& request) {
  const ScoringOptions options = prepare(request, saved());
  Turn turn(*this, options.runtime);
  return predict_scores(turn.context(), saved(), options.data, turn.weights());
}

void LoadedModel::save(const std::string& folder, const std::vector<std::string>& overrides) {
  use_remote_overrides(overrides, folder);
  const std::unique_lock held = lock();
  copy_saved_model(any_file_system(), saved(), folder);
}

const SavedModel& LoadedModel::saved() const {
  SCULL_ASSERT(saved_.has_value());
  return *saved_;
}

std::unique_lock<std::timed_mutex> LoadedModel::lock() {
  // The ThreadSanitizer of g++ 12 does not see a lock that is awaited on the steady clock.
  const auto soon = [] {
    return std::chrono::system_clock::now() + std::chrono::milliseconds(100);
  };
  while (!mutex_.try_lock_until(soon())) check_interruption();
  return {mutex_, std::adopt_lock};
}

}  // namespace scull::bindings
