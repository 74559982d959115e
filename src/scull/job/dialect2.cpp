#include "scull/job/dialect2.h"

#include "scull/base/log.h"
#include "scull/job/cluster_config.h"
#include "scull/job/inference_config.h"
#include "scull/job/job_reader.h"
#include "scull/job/key_values.h"
#include "scull/job/keys.h"
#include "scull/job/labels_config.h"
#include "scull/job/online_config.h"
#include "scull/job/own_code.h"
#include "scull/job/reader_config.h"
#include "scull/job/remote_config.h"
#include "scull/job/runtime_config.h"
#include "scull/job/stock_optimizers.h"

namespace scull {
namespace {

Runtime runtime_of(const Settings& settings) {
  const bool is_dataset = is_dataset_type(settings.text("runner.reader_type"));
  const char* count =
      settings.has("runner.thread_num") ? "runner.thread_num" : "runner.train_thread_num";
  Runtime runtime = read_runtime(
      settings, is_dataset && settings.has(count) ? settings.integer(count) : 0, "runner.use_gpu");
  runtime.profile = settings.flag("runner.dataset_debug");
  for (const char* key : {"runner.use_xpu", "runner.use_npu"}) {
    if (!settings.flag(key)) continue;
    log::warn("{}: that device cannot be used{}", settings.where(key),
              runtime.gpu.wish == GpuRequest::Wish::kNone ? ", so the CPU is" : "");
  }
  return runtime;
}

TrainJob read_train(const Settings& settings, const ConfigFolder& folder,
                    const ModelDefinition& model) {
  std::string path = folder.data_path(settings, "runner.train_data_dir");
  DataPass data = read_pass(settings, std::move(path),
                            folder.reader(settings, "runner.train_reader_path", model.name),
                            "runner.train_batch_size");
  TrainJob job =
      read_training(settings, Settings({}, keys_for(model)), folder, model, std::move(data));
  job.checkpoints.folder = any_path(settings, "runner.model_save_path");
  job.initial_weights = any_path(settings, "runner.model_init_path");
  if (constexpr std::string_view kWarmup = "runner.warmup_model_path"; settings.has(kWarmup)) {
    if (!job.initial_weights.empty()) {
      fail("{} and runner.model_init_path both name a model to start from. Keep one of them",
           settings.where(kWarmup));
    }
    job.initial_weights = any_path(settings, kWarmup);
    job.initial_weights_key = kWarmup;
    job.takes_optimizer_state = true;
  }
  if (settings.flag("runner.use_inference")) {
    job.inference_snapshots.folder = join_path(job.checkpoints.folder, kInferenceFolder);
    job.inference_outputs = read_inference_outputs(settings, job);
  }
  correct_stock_optimizer(settings, job);
  read_online(settings, job);
  return job;
}

InferJob read_infer(const Settings& settings, const ConfigFolder& folder,
                    const ModelDefinition& model) {
  std::string path = folder.data_path(settings, "runner.test_data_dir");
  InferJob job =
      read_scoring(settings, folder, model,
                   read_pass(settings, std::move(path),
                             folder.reader(settings, "runner.infer_reader_path", model.name),
                             "runner.infer_batch_size"));
  job.data.labels_path = read_labels_path(settings, &folder);
  const bool has_folder = settings.has("runner.infer_load_path");
  job.models_folder =
      any_path(settings, has_folder ? "runner.infer_load_path" : "runner.model_save_path");
  if (settings.flag("runner.use_save_data")) job.last_scores_path = "result.npy";
  constexpr std::string_view kFirst = "runner.infer_start_epoch";
  constexpr std::string_view kEnd = "runner.infer_end_epoch";
  if (settings.has(kFirst)) job.first_epoch = settings.integer(kFirst);
  if (settings.has(kEnd)) job.end_epoch = settings.integer(kEnd);
  if (job.end_epoch && *job.end_epoch <= job.first_epoch.value_or(0)) {
    fail("{} is {}, which leaves no epoch to score. It must be above {}, since the end is excluded",
         settings.where(kEnd), *job.end_epoch, kFirst);
  }
  return job;
}

}  // namespace

Job read_dialect2(FileSystem& file_system, const std::string& path, ConfigNode root,
                  const JobRequest& request, const StockFiles& stock) {
  for (const std::string& assignment : request.overrides) apply_override(root, assignment);
  const ConfigFolder folder(file_system, path, parent_path(path), stock, root);
  OwnModels own_models(folder);
  const ModelDefinition* own = own_models.find(root);
  if (own != nullptr) log::info("model: {}", own->name);
  const ModelDefinition& model = own != nullptr ? *own : folder.model();
  std::vector<Key> keys = keys_for(model, read_form(root, Form::k2x));
  for (Key& key : keys) {
    // How PaddleRec trained or exported the weights does not matter to their import.
    if (request.wants_blueprint && key.role == Key::Role::kUnavailable) {
      key.role = Key::Role::kOperational;
    }
  }
  const Settings settings(root, keys);
  for (const std::string& warning : settings.idle_keys().warnings()) log::warn("{}", warning);
  RemoteKeys().use(settings, {"runner.model_save_path", "runner.model_init_path",
                              "runner.warmup_model_path", "runner.infer_load_path"});

  Job job;
  if (request.wants_blueprint) {
    const bool has_own = settings.given("runner.train_reader_path");
    const char* key = has_own ? "runner.train_reader_path" : "runner.infer_reader_path";
    job.blueprint =
        read_blueprint(settings, folder, model, folder.reader(settings, key, model.name));
    return job;
  }
  job.runtime = runtime_of(settings);
  job.cluster = read_cluster(settings);
  const Hooks hooks = start_hooks(folder, root, settings, request.train);
  if (request.train) job.train = read_train(settings, folder, model);
  if (request.infer && request.train && !settings.has("runner.test_data_dir")) {
    log::info("runner.test_data_dir is not set, so nothing is scored after training");
  } else if (request.infer) {
    job.infer = read_infer(settings, folder, model);
  }
  hooks.add_to(job);
  job.resolved = resolved_keys(settings, job);
  return job;
}

}  // namespace scull
