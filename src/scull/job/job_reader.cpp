#include "scull/job/job_reader.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/job/data_config.h"
#include "scull/job/fine_tuning_config.h"
#include "scull/job/optimizer_config.h"
#include "scull/job/reader_config.h"
#include "scull/job/recall_config.h"
#include "scull/job/remote_config.h"
#include "scull/job/stock_optimizers.h"
#include "scull/job/supervision_config.h"
#include "scull/job/table_parameters.h"
#include "scull/models/classic/images.h"
#include "scull/models/own/checks.h"

namespace scull {
namespace {

Model build_model(const Settings& settings, const ModelDefinition& definition,
                  const std::function<void(Graph&)>& penalise, Schema schema) {
  Model model{std::string(definition.name), std::move(schema)};
  if (predicts_sequence(model.schema.label().task) && !definition.predicts_sequences) {
    fail("{} is for the models transformer and lstm_crf", settings.where("data.task"));
  }
  definition.build(settings, model);
  if (definition.is_own) own::complete(model);
  hash_tables_if_asked(settings, model);
  if (penalise) penalise(model.graph);
  override_penalties(settings, model.graph);
  apply_freezing(settings, model);
  return model;
}

/// Reads the file that the model is built from, if it has one.
Settings with_model_file(Settings settings, const ConfigFolder& folder,
                         const ModelDefinition& definition) {
  attach_word_counts(settings, folder);
  const std::string_view key = definition.form_18.file_key;
  if (key.empty() || !settings.has(key) || settings.text(kFormKey) != "1.8" ||
      has_features(settings)) {
    return settings;
  }
  const std::string path = folder.file_path(settings, key);
  settings.attach(key, {path, folder.file_system().read_all(path)});
  return settings;
}

void identify(const Model& model, const ReaderSpec& reader,
              std::map<std::string, std::string>& identity) {
  identity["model"] = model.name;
  identity["data.format"] = reader.format;
  if (reader.format == kCriteoRawFormat) {
    identity["data.hash"] = reader.hash;
    identity["data.hash_buckets"] = std::to_string(reader.hash_buckets);
  }
}

void identify_own_model(const ModelDefinition& definition, TrainJob& job) {
  job.identity[own::kGraphIdentity] = own::fingerprint(job.model);
  std::vector<std::string> names;
  for (const auto& [key, value] : definition.identity) {
    job.identity[key] = value;
    names.push_back(key);
  }
  // A new key that the model reads shows in its graph, but a reader may read any.
  if (job.data.reader.user) job.identity["the config's own hyper-parameters"] = join(names);
}

}  // namespace

DataPass read_pass(const Settings& settings, std::string path, ReaderChoice reader,
                   std::string_view batch_key) {
  const bool has_interval = settings.has("runner.print_interval");
  DataPass pass{.path = std::move(path),
                .reader = std::move(reader),
                .batch_size = settings.integer(batch_key),
                .max_bad_rows = settings.integer("runner.max_bad_rows"),
                .print_interval = has_interval ? settings.integer("runner.print_interval") : 0,
                .breakdown = read_breakdown(settings)};
  read_example_options(settings, pass);
  pass.reader.images = classic::image_options(settings);
  return pass;
}

TrainJob read_training(const Settings& config, const Settings& defaults, const ConfigFolder& folder,
                       const ModelDefinition& definition, DataPass data,
                       const std::function<void(Graph&)>& penalise) {
  const Settings settings = with_model_file(config, folder, definition);
  // Member by member: if an initialiser throws after a nested one, g++ 12 destroys the nested one
  // twice.
  TrainJob job;
  job.optimizer = read_optimizer(settings);
  job.data = std::move(data);
  job.epochs = settings.integer("runner.epochs");
  job.seed = settings.integer("runner.seed");
  job.checkpoints.every_steps = settings.integer("runner.checkpoint_every_steps");
  job.checkpoints.every_seconds = settings.real("runner.checkpoint_every_seconds");
  job.checkpoints.keep = settings.integer("runner.keep_checkpoints");
  job.identity = settings.resolved(Key::Role::kShapesWeights);
  job.default_identity = defaults.resolved(Key::Role::kShapesWeights);
  if (std::optional<FeatureSet> features = read_feature_set(settings, folder)) {
    job.build_model = [settings, definition, penalise](FeatureSet fitted) {
      return build_model(settings, definition, penalise, schema_of(std::move(fitted)));
    };
    job.model = job.build_model(std::move(*features));
  } else {
    job.model = build_model(settings, definition, penalise, {});
  }
  read_table_parameters(settings, folder.root(), job);
  read_fine_tuning(settings, job);
  read_row_choices(settings, folder, job);
  hold_out_last_items(settings, job);
  job.supervision = read_supervision(settings, job.validation_data.exists());
  apply_base_learning_rate(settings, job);

  identify(job.model, job.data.reader.applied_to({}), job.identity);
  identify_reader(settings, job.data.reader, "", job.identity);
  if (definition.is_own) identify_own_model(definition, job);
  return job;
}

Blueprint read_blueprint(const Settings& config, const ConfigFolder& folder,
                         const ModelDefinition& definition, const ReaderChoice& reader) {
  const Settings settings = with_model_file(config, folder, definition);
  std::optional<FeatureSet> features = read_feature_set(settings, folder);
  Blueprint blueprint;
  blueprint.model = build_model(settings, definition, nullptr,
                                features ? schema_of(std::move(*features)) : Schema());
  blueprint.reader = reader.applied_to({});
  blueprint.settings = settings.resolved(Key::Role::kShapesWeights);
  identify(blueprint.model, blueprint.reader, blueprint.settings);
  blueprint.settings.insert(definition.identity.begin(), definition.identity.end());
  if (definition.is_own) {
    blueprint.settings[own::kGraphIdentity] = own::fingerprint(blueprint.model);
  }
  return blueprint;
}

InferJob read_scoring(const Settings& settings, const ConfigFolder& folder,
                      const ModelDefinition& definition, DataPass data) {
  InferJob job;
  job.blueprint = [settings, folder, definition, reader = data.reader] {
    return read_blueprint(settings, folder, definition, reader);
  };
  job.data = std::move(data);
  read_words_path(settings, folder, job.data);
  job.data.log.printed_score = definition.printed_score;
  job.model_settings = settings.resolved(Key::Role::kShapesWeights);
  std::erase_if(job.model_settings, [&](const auto& entry) {
    return std::ranges::count(definition.keys, entry.first, &Key::name) == 0 &&
           std::ranges::count(definition.form_18.keys, entry.first, &Key::name) == 0;
  });
  job.model_settings.erase(std::string(definition.form_18.file_key));  // Scoring does not read it.
  if (definition.form_18.exists())
    job.model_settings[std::string(kFormKey)] = settings.text(kFormKey);
  job.model_settings["model"] = definition.name;
  return job;
}

std::map<std::string, std::string> resolved_keys(const Settings& settings, const Job& job) {
  std::map<std::string, std::string> resolved = settings.resolved(Key::Role::kOperational);
  if (job.train) {
    for (const auto& [key, value] : job.train->identity) resolved[key] = value;
  }
  std::erase_if(resolved, [](const auto& entry) {
    return entry.second == "unset" || is_secret_key(entry.first);
  });
  return resolved;
}

}  // namespace scull
