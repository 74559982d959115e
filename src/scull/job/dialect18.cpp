#include "scull/job/dialect18.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/job/cluster_config.h"
#include "scull/job/data_config.h"
#include "scull/job/inference_config.h"
#include "scull/job/job_reader.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"
#include "scull/job/keys.h"
#include "scull/job/labels_config.h"
#include "scull/job/own_code.h"
#include "scull/job/package_path.h"
#include "scull/job/reader_config.h"
#include "scull/job/remote_config.h"
#include "scull/job/runner_lists.h"
#include "scull/job/runtime_config.h"

namespace scull {
namespace {

constexpr std::string_view kReg = "hyper_parameters.reg";
constexpr std::string_view kThreadNum = "phase.thread_num";
constexpr std::string_view kInitialModel = "runner.init_model_path";
constexpr std::string_view kCheckpoints = "runner.save_checkpoint_path";
constexpr std::string_view kInference = "runner.save_inference_path";
constexpr std::string_view kSteps = "runner.save_step_path";

/// One phase of one runner.
struct Phase {
  const ModelDefinition* model;
  Form form;
  Settings settings;
  /// What the settings were made from.
  ConfigNode config;

  std::vector<Key> keys() const { return keys_for(*model, form, dialect18_keys()); }
  bool has_dataloader() const { return settings.text("dataset.type") == "dataloader"; }
  int64_t thread_num() const { return settings.has(kThreadNum) ? settings.integer(kThreadNum) : 1; }
  /// How many batches make one training step.
  int64_t replicas() const { return has_dataloader() ? thread_num() : 1; }
};

using Phases = std::vector<const Phase*>;

int64_t read_epoch_interval(const Settings& settings, std::string_view key) {
  const int64_t interval = settings.integer(key);
  if (interval == 0) fail("{} must be 1 or more, or -1 for every epoch", settings.where(key));
  return std::abs(interval);
}

void read_snapshots(const Settings& settings, TrainJob& job) {
  constexpr std::string_view kStepInterval = "runner.save_step_interval";
  if (!listed_names(settings, kFeedNames).empty() && !listed_names(settings, kFetchNames).empty()) {
    if (!settings.has(kInference)) fail("{} needs {}", settings.where(kFeedNames), kInference);
    job.inference_snapshots.folder = any_path(settings, kInference);
    job.inference_snapshots.every = read_epoch_interval(settings, "runner.save_inference_interval");
    job.inference_outputs = read_inference_outputs(settings, job);
  }
  const int64_t every = settings.integer(kStepInterval);
  if (every > 0 && settings.has(kSteps)) {
    job.step_snapshots = {any_path(settings, kSteps), every};
  } else if (every > 0 || settings.has(kSteps)) {
    log::warn("{} has no effect without {}", settings.where(every > 0 ? kStepInterval : kSteps),
              every > 0 ? kSteps : kStepInterval);
  }
}

void read_folders(const Settings& settings, TrainJob& job) {
  job.initial_weights = any_path(settings, kInitialModel);
  job.initial_weights_key = kInitialModel;
  job.takes_optimizer_state = true;
  job.checkpoints.folder = any_path(settings, kCheckpoints);
  job.checkpoints.key = kCheckpoints;
  job.checkpoints.every_epochs = read_epoch_interval(settings, "runner.save_checkpoint_interval");
  read_snapshots(settings, job);
}

/// Null unless `reg` is an L2 penalty, as it is under SGD.
std::function<void(Graph&)> read_reg(const Phase& phase) {
  const Settings& settings = phase.settings;
  if (!settings.given(kReg)) return nullptr;
  if (settings.text("hyper_parameters.optimizer.class") == "sgd") {
    return [l2 = settings.real(kReg)](Graph& graph) {
      for (Weight& weight : graph.weights()) {
        if (weight.kind == Weight::Kind::kBias || weight.kind == Weight::Kind::kState) continue;
        weight.penalty = {.l2 = weight.penalty.l2 != 0 ? weight.penalty.l2 : l2};
      }
    };
  }
  const bool is_models_own = has_role(settings, kReg, Key::Role::kShapesWeights);
  if (!is_models_own || (has_features(settings) && !phase.model->is_own)) {
    log::warn_once(
        fmt::format("{} has no effect, since the optimiser is not SGD and {} has no use for it. "
                    "Set hyper_parameters.optimizer.l2 for a penalty",
                    settings.where(kReg), phase.model->name));
  }
  return nullptr;
}

void set_training_batch(const Phase& phase, bool sums_loss, DataPass& pass) {
  constexpr std::string_view kStrategy = "phase.gradient_scale_strategy";
  const Settings& settings = phase.settings;
  if (settings.integer(kStrategy) == 2) {
    fail("{} is 2, which leaves the scaling to Python code that Scull does not run. Use 0 or 1",
         settings.where(kStrategy));
  }
  pass.shuffles_files = settings.flag("phase.shuffle_filelist");
  pass.batch_size *= phase.replicas();
  if (static_cast<double>(pass.batch_size) > keys::kBatchSize.most) {
    fail("{} times dataset.batch_size is {}, and a step may have {} rows",
         settings.where(kThreadNum), pass.batch_size, keys::kBatchSize.most);
  }
  // A mean loss over the whole step already averages the replicas, and a summed one adds them.
  const auto replicas = static_cast<double>(phase.replicas());
  pass.gradient_factor =
      (settings.integer(kStrategy) == 1 ? replicas : 1) / (sums_loss ? replicas : 1);
}

/// The first phase's keys are in the identity already.
void identify_phases(const Phases& phases, TrainJob& job) {
  job.identity["runner.phases"] = fmt::format("{} of them", phases.size());
  for (size_t index = 0; index < phases.size(); ++index) {
    const Phase& phase = *phases[index];
    const std::string suffix = index == 0 ? "" : fmt::format(" (phase {})", index + 1);
    for (const auto& [key, value] : phase.settings.resolved(Key::Role::kShapesWeights)) {
      if (key.starts_with("dataset.") || key.starts_with("phase."))
        job.identity[key + suffix] = value;
    }
    identify_reader(phase.settings, job.phase(index).reader, suffix, job.identity);
    if (phase.replicas() == 1) continue;
    job.identity["dataset.batch_size" + suffix] +=
        fmt::format(" for each of {} threads", phase.replicas());
  }
}

/// Rows are held out by their number, and so need one fixed order of files.
void check_validation(const Settings& settings, const TrainJob& job) {
  const ValidationData& data = job.validation_data;
  if (!data.exists() || !data.path.empty()) return;
  if (job.phase_count() > 1 || (job.data.shuffles_files && !data.is_cut_in_time)) {
    fail(
        "{}: rows cannot be held out of several phases, or of files whose order is shuffled. Use "
        "runner.valid_data_dir",
        settings.where(data.is_cut_in_time ? "runner.valid_time_column" : "runner.valid_fraction"));
  }
}

Runtime runtime_of(const Phases& phases) {
  int64_t threads = 0;
  for (const Phase* phase : phases) {
    if (phase->has_dataloader() || !phase->settings.has(kThreadNum)) continue;
    threads = std::max(threads, phase->thread_num());
  }
  Runtime runtime = read_runtime(phases[0]->settings, threads);
  runtime.profile = phases[0]->settings.flag("debug");
  return runtime;
}

/// In the order in which each model first occurs.
std::vector<Phases> by_model(const std::vector<Phase>& phases) {
  std::vector<Phases> groups;
  for (const Phase& phase : phases) {
    auto group =
        std::ranges::find(groups, phase.model, [](const Phases& of) { return of[0]->model; });
    if (group == groups.end()) group = groups.emplace(groups.end());
    group->push_back(&phase);
  }
  return groups;
}

/// Keeps a runner's further model from overwriting its last one.
void move_into_subfolder(TrainJob& job) {
  for (std::string* folder :
       {&job.checkpoints.folder, &job.step_snapshots.folder, &job.inference_snapshots.folder}) {
    if (!folder->empty()) *folder = join_path(*folder, job.model.name);
  }
  if (!job.data.log.dump_path.empty()) job.data.log.dump_path += "_" + job.model.name;
}

bool trains(const std::vector<Phase>& runner) {
  return runner[0].settings.text("runner.class") != "infer";
}

class Dialect18 {
 public:
  Dialect18(FileSystem& file_system, const std::string& path, ConfigNode root,
            const JobRequest& request, const StockFiles& stock)
      : file_system_(file_system),
        path_(path),
        request_(request),
        lists_(file_system, path, std::move(root), request.overrides, path != request.config_path),
        folder_(file_system, path, "", stock, lists_.root()) {}

  std::vector<Job> read() && {
    std::vector<std::vector<Phase>> runners;
    for (const ConfigNode* runner : lists_.runners()) runners.push_back(read_phases(*runner));
    for (const std::string& warning : idle_keys_.warnings()) log::warn("{}", warning);
    if (request_.wants_blueprint) {
      add_blueprint(runners[0].back());
      return std::move(jobs_);
    }
    const bool all_train = request_.is_trial && std::ranges::none_of(runners, trains);
    if (all_train)
      log::info("no runner of mode trains, so the rows to score stand for training rows");
    for (const std::vector<Phase>& runner : runners) {
      const bool is_training = all_train || trains(runner);
      if (is_training ? !request_.train : !request_.infer) continue;
      hooks_ = start_hooks(folder_, runner[0].config, runner[0].settings, is_training);
      if (is_training) {
        add_training(runner);
      } else {
        for (const Phase& phase : runner) add_scoring(phase);
      }
    }
    if (jobs_.empty()) {
      fail("{} names no runner of the class {}. Choose one with -o mode=NAME",
           runners[0][0].settings.where("mode"), request_.train ? "train" : "infer");
    }
    return std::move(jobs_);
  }

 private:
  std::vector<Phase> read_phases(const ConfigNode& runner) {
    std::vector<Phase> phases;
    for (const ConfigNode* item : lists_.phases_of(runner)) {
      std::string reason;
      ConfigNode config = lists_.view(runner, *item);
      const ModelDefinition* own = own_models_.find(config);
      const ModelDefinition& model = own != nullptr ? *own : folder_.phase_model(*item, reason);
      if (std::ranges::count(logged_models_, &model) == 0) {
        logged_models_.push_back(&model);
        log::info("model: {}{}", model.name, reason);
      }
      const Form form = read_form(lists_.root(), Form::k18);
      Settings settings(config, keys_for(model, form, dialect18_keys()));
      remote_keys_.use(settings, {kInitialModel, kCheckpoints, kInference, kSteps});
      idle_keys_.merge(settings.idle_keys());
      phases.push_back({&model, form, std::move(settings), std::move(config)});
    }
    return phases;
  }

  std::string data_path(const Settings& settings) const {
    constexpr std::string_view kKey = "dataset.data_path";
    constexpr std::string_view kInPackage = "paddlerec::";
    if (!settings.has(kKey)) {
      fail("{}: the dataset needs a data_path: a file, folder or glob",
           settings.origin("dataset.name"));
    }
    std::string path = any_path(settings, kKey);
    if (path.starts_with(kInPackage))
      path = in_package(file_system_, path.substr(kInPackage.size()));
    if (file_system_.info(path) || !file_system_.glob(path).empty()) return path;
    std::string hint;
    if (const std::string& workspace = lists_.workspace();
        !workspace.empty() && path.starts_with(workspace)) {
      hint = fmt::format(
          ". The workspace, {}, is relative to the working directory and not to the config. Run "
          "from where it holds, or add -o workspace={}",
          workspace, parent_path(canonical_path(path_)));
    }
    fail("{} names {}, and there is no such file or folder{}", settings.where(kKey), path, hint);
  }

  DataPass pass_of(const Phase& phase) const {
    const Settings& settings = phase.settings;
    std::string path = data_path(settings);
    DataPass pass = read_pass(settings, std::move(path),
                              folder_.converter(settings, phase.model->name), "dataset.batch_size");
    pass.is_walked = true;
    pass.labels_path = read_labels_path(settings, nullptr);
    pass.log.style = PassLog::Style::kRunners;
    pass.log.phase = settings.text("phase.name");
    pass.log.auc_batches = phase.model->form_18.auc_batches;
    pass.log.dump_path = any_path(settings, "runner.runner_result_dump_path");
    return pass;
  }

  TrainJob training_of(const Phases& phases) const {
    const Phase& first = *phases[0];
    const Settings& settings = first.settings;
    const std::function<void(Graph&)> penalise = read_reg(first);
    TrainJob job = read_training(settings, Settings({}, first.keys()), folder_, *first.model,
                                 pass_of(first), penalise);
    job.identity[std::string(kReg) + " as L2"] =
        penalise ? to_string(Setting(settings.real(kReg))) : "unset";
    for (const Phase* later : std::span(phases).subspan(1))
      job.later_phases.push_back(pass_of(*later));
    for (int64_t index = 0; index < job.phase_count(); ++index) {
      set_training_batch(*phases[index], job.model.sums_loss, job.phase(index));
    }
    identify_phases(phases, job);
    check_validation(settings, job);
    read_folders(settings, job);
    return job;
  }

  void add_training(const std::vector<Phase>& runner) {
    const Settings& settings = runner[0].settings;
    for (const Phases& phases : by_model(runner)) {
      TrainJob train = training_of(phases);
      if (phases[0]->model != runner.back().model) move_into_subfolder(train);
      claim(train.checkpoints.folder, settings, kCheckpoints);
      claim(train.inference_snapshots.folder, settings, kInference);
      add_job(phases, std::move(train), std::nullopt);
    }
    if (settings.has(kCheckpoints)) return;
    log::warn(
        "the runner {} has no save_checkpoint_path, so it saves no checkpoint and cannot resume",
        quote(settings.text("runner.name")));
  }

  /// Two writers of folders that are named after epochs would overwrite each other.
  void claim(const std::string& folder, const Settings& settings, std::string_view key) {
    if (folder.empty()) return;
    const auto [earlier, is_new] = claims_.emplace(canonical_path(folder), settings.where(key));
    if (is_new) return;
    fail(
        "{} and {} both save to {}, and Scull never overwrites a saved model. Give each a folder "
        "of its own",
        earlier->second, settings.where(key), folder);
  }

  void add_blueprint(const Phase& phase) {
    const Settings& settings = phase.settings;
    jobs_.emplace_back().blueprint = read_blueprint(settings, folder_, *phase.model,
                                                    folder_.converter(settings, phase.model->name));
  }

  void add_scoring(const Phase& phase) {
    const Settings& settings = phase.settings;
    if (!settings.has(kInitialModel)) {
      fail(
          "{}: a runner of the class infer needs an init_model_path: a saved model, or a folder of "
          "them",
          settings.origin("runner.name"));
    }
    InferJob infer = read_scoring(settings, folder_, *phase.model, pass_of(phase));
    infer.models_folder = any_path(settings, kInitialModel);
    infer.scores_all = true;
    // The last phase's dump keeps the plain name, as in PaddleRec.
    for (Job& earlier : jobs_) {
      if (!earlier.infer || infer.data.log.dump_path.empty()) continue;
      PassLog& theirs = earlier.infer->data.log;
      if (theirs.dump_path == infer.data.log.dump_path)
        theirs.dump_path += fmt::format("_{}_{}", earlier.name, theirs.phase);
    }
    add_job({&phase}, std::nullopt, std::move(infer));
  }

  void add_job(const Phases& phases, std::optional<TrainJob> train, std::optional<InferJob> infer) {
    Job& job = jobs_.emplace_back();
    job.name = phases[0]->settings.text("runner.name");
    job.runtime = runtime_of(phases);
    job.cluster = read_runner_cluster(phases[0]->settings);
    job.train = std::move(train);
    job.infer = std::move(infer);
    hooks_.add_to(job);
    job.resolved = resolved_keys(phases[0]->settings, job);
  }

  FileSystem& file_system_;
  const std::string& path_;
  const JobRequest& request_;
  RunnerLists lists_;
  ConfigFolder folder_;
  OwnModels own_models_{folder_};
  Hooks hooks_;  // Of the runner being read.
  std::vector<const ModelDefinition*> logged_models_;
  IdleKeys idle_keys_;
  RemoteKeys remote_keys_;
  std::map<std::string, std::string> claims_;  // By folder, the key that names it.
  std::vector<Job> jobs_;
};

}  // namespace

std::vector<Job> read_dialect18(FileSystem& file_system, const std::string& path, ConfigNode root,
                                const JobRequest& request, const StockFiles& stock) {
  return Dialect18(file_system, path, std::move(root), request, stock).read();
}

}  // namespace scull
