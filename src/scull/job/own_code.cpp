#include "scull/job/own_code.h"

#include <algorithm>

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/config/tree_json.h"
#include "scull/job/config_for_readers.h"
#include "scull/job/hook_worker.h"
#include "scull/job/key_builders.h"
#include "scull/job/keys.h"

namespace scull {
namespace {

constexpr std::string_view kTrainer = "runner.trainer_class";
constexpr std::string_view kTimeout = "runner.hook_timeout";

struct Stage {
  std::string_view key;
  std::string_view class_name;
  /// What a class of Scull's has in place of PaddleRec's one method.
  std::string_view methods;
};
constexpr Stage kInstance{"runner.instance_class_path", "Instance", "prepare(self)"};
constexpr Stage kNetwork{"runner.network_class_path", "Network", "build(self, inputs, params)"};
constexpr Stage kStartup{"runner.startup_class_path", "Startup", "initialize(self, weights)"};
constexpr Stage kRunner{"runner.runner_class_path", "Runner",
                        "on_epoch_start, on_step or on_epoch_end(self, run)"};
constexpr Stage kTerminal{"runner.terminal_class_path", "Terminal", "finish(self, result)"};

/// A key with a value, before there are settings to ask.
std::optional<ConfigNode> node_if_given(const ConfigNode& config, std::string_view key) {
  std::optional<ConfigNode> found;
  for (ConfigNode& node : flatten(config)) {
    if (node.key == key && (!found || found->origin != kCommandLine)) found = std::move(node);
  }
  return found && (!found->text.empty() || !found->children.empty()) ? found : std::nullopt;
}

std::optional<std::string> source_of(const ConfigFolder& folder, const std::string& path) {
  if (!folder.file_system().is_file(path)) return std::nullopt;
  return folder.file_system().read_all(path);
}

/// From the config's folder; on the command line, also from the working directory.
std::string path_of(const ConfigFolder& folder, const ConfigNode& node) {
  std::string beside = join_path(folder.path(), node.text);
  const bool is_here = node.origin == kCommandLine && !folder.file_system().info(beside) &&
                       folder.file_system().info(node.text);
  return is_here ? node.text : beside;
}

bool is_paddle_code(const std::string& source) {
  return !imports_module(source, "scull") &&
         (imports_module(source, "paddle") || imports_module(source, "paddlerec"));
}

bool is_written_for_scull(const std::string& source) {
  return imports_module(source, "scull") ||
         (("\n" + source).find("\ndef build(") != std::string::npos && !is_paddle_code(source));
}

/// As with its readers, an absent file counts by its name.
bool is_stock_fine_tuning(const ConfigFolder& folder, const std::string& path,
                          const std::optional<std::string>& source) {
  constexpr std::string_view kName = "finetune_startup.py";
  if (!source) return base_name(path) == kName;
  return std::ranges::any_of(folder.stock().paths_of(*source),
                             [&](const std::string& stock) { return base_name(stock) == kName; });
}

/// Its class, path and source. Nothing if the stage has no hook that is to be run.
std::optional<Hook> find_hook(const ConfigFolder& folder, const ConfigNode& config,
                              const Stage& stage) {
  const std::optional<ConfigNode> node = node_if_given(config, stage.key);
  if (!node || node->text.empty()) return std::nullopt;
  const std::string path = path_of(folder, *node);
  const std::optional<std::string> source = source_of(folder, path);
  if (&stage == &kStartup && is_stock_fine_tuning(folder, path, source)) {
    log::warn_once(fmt::format("{}: {} is {}, so Scull's own fine-tuning stands in for it",
                               node->origin, path, source ? "PaddleRec's own file" : "absent"));
    return std::nullopt;
  }
  if (!source) fail("{}: {} names {}, and there is no such file", node->origin, stage.key, path);
  if (imports_module(*source, "paddlerec") || imports_module(*source, "paddle.fluid")) {
    fail(
        "{}: {} is written against PaddleRec's internals, which Scull does not have. Derive its "
        "class {} from scull.hooks.{} instead, and define {}. See \"Hooks\" in "
        "docs/own-models.md{}",
        node->origin, path, stage.class_name, stage.class_name, stage.methods,
        &stage == &kStartup && node_if_given(config, kPretrainedModelKey)
            ? fmt::format(". If it only loads {}, remove {}: Scull does that itself",
                          kPretrainedModelKey, stage.key)
            : "");
  }
  return Hook{std::string(stage.class_name), path, *source};
}

bool holds_secret(const ConfigNode& node) {
  return may_be_secret(node) || std::ranges::any_of(node.children, holds_secret);
}

void check_trainer_class(const Settings& settings) {
  if (!settings.has(kTrainer)) return;
  const std::string& name = settings.text(kTrainer);
  if (name == "GeneralTrainer" || name == "FineTuningTrainer") return;
  fail(
      "{} is {}, a trainer written against PaddleRec's internals, and Scull has only its own loop. "
      "Remove the key, and move what the class adds into runner.instance_class_path, "
      "network_class_path, startup_class_path, runner_class_path or terminal_class_path. See "
      "\"Hooks\" in docs/own-models.md",
      settings.where(kTrainer), quote(name));
}

}  // namespace

std::vector<Key> own_code_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  constexpr Bounds kSeconds{0.001, 1e6};
  return {
      real(own::kBuildTimeoutKey, kOperational, "120", kSeconds,
           "The seconds that a [model in Python](own-models.md) may take to build its graph."),
      text(kInstance.key, kOperational, "",
           "A Python file with the [hook](own-models.md#hooks) `Instance`, which runs before any "
           "data is looked for."),
      text(kNetwork.key, kOperational, "", "The same for `Network`, which builds the model."),
      text(kStartup.key, kShapesWeights, "",
           "The same for `Startup`, which sets a new run's first weights."),
      text(kRunner.key, kOperational, "", "The same for `Runner`, which steers the training."),
      text(kTerminal.key, kOperational, "", "The same for `Terminal`, which gets the result."),
      {.name = "runner.hook_options", .role = kOperational, .help = "For your hooks to read."},
      real(kTimeout, kOperational, "3600", kSeconds,
           "The seconds that one call of a hook may take."),
      text(kTrainer, kOperational, "",
           "An error, unless it is PaddleRec's own `GeneralTrainer` or `FineTuningTrainer`."),
  };
}

const ModelDefinition* OwnModels::find(const ConfigNode& config) {
  if (std::optional<Hook> hook = find_hook(folder_, config, kNetwork)) {
    return &define(config,
                   {.path = hook->path, .source = std::move(hook->source), .is_hook = true});
  }
  const std::optional<ConfigNode> named = node_if_given(config, "model");
  std::optional<ConfigNode> node = named ? named : node_if_given(config, "phase.model");
  if (!node && config.find("phase") == nullptr) node.emplace().text = "model.py";
  if (!node || !node->text.ends_with(".py")) return nullptr;
  const std::string path = path_of(folder_, *node);
  std::optional<std::string> source = source_of(folder_, path);
  if (!named && !(source && is_written_for_scull(*source))) return nullptr;
  if (source && is_paddle_code(*source)) {
    fail("{}: {} is Paddle code, which Scull does not run. Name a built-in model. {}", node->origin,
         path, kPortingGuide);
  }
  return &define(config, {node->origin, path, std::move(source)});
}

const ModelDefinition& OwnModels::define(const ConfigNode& config, own::PythonFile python) {
  const std::string& path = python.path;
  const std::string file = canonical_path(path);
  if (const std::string& other = paths_.emplace(base_name(path), file).first->second;
      other != file) {
    fail("{} and {} are two models with one name. Rename one of the files", other, file);
  }
  // A hook sees its own runner's config.
  const std::string key =
      python.is_hook
          ? file + " in " + node_if_given(config, "runner.name").value_or(ConfigNode()).text
          : file;
  if (const auto found = definitions_.find(key); found != definitions_.end()) return found->second;
  ModelDefinition& definition = definitions_[key];
  definition = own::python_model(std::move(python), config, shared_keys());
  for (const ConfigNode& node : flatten(config)) {
    if (!holds_secret(node)) continue;
    if (definition.identity.contains(node.key)) definition.identity[node.key] = "not shown";
  }
  return definition;
}

void Hooks::add_to(Job& job) const {
  job.terminal_hook = terminal;
  if (!job.train) return;
  job.train->startup_hook = startup;
  job.train->runner_hook = runner;
  // By its code, so that the project's folder may move.
  job.train->identity[std::string(kStartup.key)] =
      startup ? "a file with the checksum " + Checksum::of(startup->source) : "unset";
}

Hooks start_hooks(const ConfigFolder& folder, const ConfigNode& config, const Settings& settings,
                  bool trains) {
  check_trainer_class(settings);
  const auto read = [&](const Stage& stage) {
    std::optional<Hook> hook = find_hook(folder, config, stage);
    if (!hook) return hook;
    hook->config = config_to_json(config);
    hook->seconds = settings.real(kTimeout);
    return hook;
  };
  Hooks hooks;
  if (trains) hooks.startup = read(kStartup);
  if (trains) hooks.runner = read(kRunner);
  hooks.terminal = read(kTerminal);
  if (const std::optional<Hook> instance = read(kInstance)) HookWorker(*instance).call("prepare");
  // A mistake in a file should not come to light only after hours of training.
  for (const std::optional<Hook>* hook : {&hooks.startup, &hooks.runner, &hooks.terminal}) {
    if (hook->has_value()) const HookWorker checked(**hook);
  }
  return hooks;
}

}  // namespace scull
