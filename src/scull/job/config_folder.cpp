#include "scull/job/config_folder.h"

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/data/memory_tables.h"
#include "scull/job/data_config.h"
#include "scull/job/key_values.h"
#include "scull/job/own_code.h"
#include "scull/job/reader_config.h"

namespace scull {
namespace {

using Models = Registry<ModelDefinition>;

constexpr std::string_view kPipeKey = "runner.pipe_command";
constexpr std::string_view kTestReaderKey = "runner.infer_reader_path";
constexpr std::string_view kConverterKey = "dataset.data_converter";

std::string escape_glob(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

/// The model that the key `model` names; null without that key.
const ModelDefinition* named_model(const ConfigNode& root) {
  const ConfigNode* key = root.find("model");
  if (key == nullptr || key->kind == ConfigNode::Kind::kNull) return nullptr;
  const ModelDefinition* named = find_model_named(key->text);
  if (named == nullptr) {
    fail("{}: model is {}, and must be a Python file or one of {}", key->origin, key->describe(),
         join(Models::names()));
  }
  return named;
}

}  // namespace

ConfigFolder::ConfigFolder(FileSystem& file_system, std::string config_path, std::string folder,
                           const StockFiles& stock, ConfigNode root)
    : file_system_(file_system),
      config_path_(std::move(config_path)),
      folder_(std::move(folder)),
      stock_(stock),
      root_(std::move(root)) {}

const ModelDefinition& ConfigFolder::model() const {
  if (const ModelDefinition* named = named_model(root_)) {
    log::info("model: {}", named->name);
    return *named;
  }
  const std::string name = base_name(canonical_path(folder_));
  const ModelDefinition* implied = find_model_named(name);
  if (implied == nullptr) {
    fail(
        "{}: no key names the model, and the folder's name, {}, is not one that Scull has. Add "
        "`model: NAME`, with a Python file or one of {}. {}",
        config_path_, quote(name), join(Models::names()), kPortingGuide);
  }
  check_model_files(std::string(implied->name));
  log::info("model: {}, from the name of the config's folder", implied->name);
  return *implied;
}

const ModelDefinition& ConfigFolder::phase_model(const ConfigNode& phase,
                                                 std::string& reason) const {
  if (const ModelDefinition* named = named_model(root_)) return *named;
  const ConfigNode* file = phase.find("model");
  if (file == nullptr || file->text.empty()) {
    fail("{}: the phase needs a model, such as \"{{workspace}}/model.py\" or a built-in name",
         phase.origin);
  }
  const std::string& path = file->text;
  if (const ModelDefinition* named = find_model_named(path)) return *named;
  if (!path.ends_with(".py")) {
    fail("{}: phase.model is {}, and must be a Python file or one of {}", file->origin, quote(path),
         join(Models::names()));
  }

  std::string name = base_name(canonical_path(parent_path(path)));
  reason = ", from the name of the folder of phase.model";
  if (file_system_.info(path)) {
    std::vector<std::string> owners;
    for (const std::string& stock : stock_.paths_of(file_system_.read_all(path))) {
      if (base_name(stock) == "model.py") owners.push_back(base_name(parent_path(stock)));
    }
    if (owners.empty()) {
      fail(
          "{}: {} is not one of PaddleRec's own models, and Scull does not run Paddle code. To "
          "train a built-in model regardless, add `model: {}`. {}",
          file->origin, path, find_model_named(name) != nullptr ? to_lower(name) : "NAME",
          kPortingGuide);
    }
    if (std::ranges::count(owners, to_lower(name), to_lower) == 0) {
      name = owners[0];
      reason = fmt::format(", since {} is PaddleRec's own file for it", path);
    }
  }
  const ModelDefinition* implied = find_model_named(name);
  if (implied == nullptr) {
    fail(
        "{}: phase.model stands for the model {}, which is not one that Scull has. Add `model: "
        "NAME`, with one of {}",
        file->origin, quote(name), join(Models::names()));
  }
  return *implied;
}

void ConfigFolder::check_model_files(const std::string& model) const {
  for (const char* name : {"net.py", "dygraph_model.py", "static_model.py"}) {
    const std::string path = join_path(folder_, name);
    if (!file_system_.info(path)) continue;
    const auto is_this_file = [&](const std::string& stock) {
      return stock.ends_with(fmt::format("/{}/{}", model, name));
    };
    if (std::ranges::none_of(stock_.paths_of(file_system_.read_all(path)), is_this_file)) {
      fail(
          "{} is not PaddleRec's own file for {}, and Scull does not run Paddle code. To train the "
          "built-in model regardless, add `model: {}`. {}",
          path, model, model, kPortingGuide);
    }
  }
}

ReaderOrigin ConfigFolder::origin(const Settings& settings) const {
  return {file_system_, settings,     stock_,
          &root_,       config_path_, folder_.empty() ? parent_path(config_path_) : folder_};
}

std::string ConfigFolder::module_path(const Settings& settings, std::string_view key) const {
  std::string module = settings.has(key) ? settings.text(key) : "reader";
  if (module.ends_with(".py")) module.resize(module.size() - 3);
  std::string path = join_path(folder_, module + ".py");
  if (file_system_.info(path)) return path;
  std::ranges::replace(module, '.', '/');  // As Python imports it.
  return join_path(folder_, module + ".py");
}

bool ConfigFolder::uses_pipe(const Settings& settings, std::string_view reader_key) const {
  constexpr std::string_view kTestType = "runner.infer_reader_type";
  if (!settings.has(kPipeKey)) return false;
  if (reader_key == kTestReaderKey && settings.has(kTestType)) {
    return is_dataset_type(to_lower(settings.text(kTestType)));
  }
  if (settings.given("runner.reader_type") &&
      !is_dataset_type(settings.text("runner.reader_type"))) {
    log::warn_once(fmt::format("{} has no effect, since runner.reader_type is not QueueDataset",
                               settings.where(kPipeKey)));
    return false;
  }
  return reader_key != kTestReaderKey || !settings.has(reader_key) ||
         !file_system_.info(module_path(settings, reader_key));
}

ReaderChoice ConfigFolder::reader(const Settings& settings, std::string_view reader_key,
                                  std::string_view model) const {
  ReaderChoice choice = reader_from_data_keys(settings);
  const std::string path = module_path(settings, reader_key);
  if (uses_pipe(settings, reader_key)) {
    if (!choice.format) {
      use_pipe_command(origin(settings), model, choice);
    } else {
      log::warn_once(fmt::format("data.format is given, so {} is not used", kPipeKey));
    }
    return choice;
  }
  if (reader_key == kTestReaderKey && !settings.has(reader_key) &&
      (has_features(settings) || !file_system_.info(path))) {
    ReaderChoice of_training = reader(settings, "runner.train_reader_path", model);
    if (of_training.user) return of_training;
  }
  return with_reader(std::move(choice), settings, reader_key, path, model);
}

ReaderChoice ConfigFolder::converter(const Settings& settings, std::string_view model) const {
  ReaderChoice choice = reader_from_data_keys(settings);
  const std::string path = settings.text_or_empty(kConverterKey);
  if (!choice.slots) return with_reader(std::move(choice), settings, kConverterKey, path, model);
  if (!path.empty()) log::info("the dataset declares slots, so {} is not used", path);
  if (!choice.format) choice.format = "slot";
  return choice;
}

ReaderChoice ConfigFolder::with_reader(ReaderChoice choice, const Settings& settings,
                                       std::string_view key, const std::string& path,
                                       std::string_view model) const {
  if (!choice.format) {
    ReaderChoice implied = choice;
    use_reader_file(
        origin(settings), path,
        key == kConverterKey ? UserReader::Protocol::kClass18 : UserReader::Protocol::kDataset,
        model, implied);
    if (!implied.format && settings.given(key) && !path.empty()) {
      log::warn_once(fmt::format("{} names {}, which does not exist, so Scull's own parser is used",
                                 settings.where(key), path));
    }
    // Features come from a file's columns, unless a key names a reader of the user's own.
    if (!has_features(settings) || (implied.user && settings.has(key))) return implied;
    choice.format = "csv";
  }
  if (!path.empty() && file_system_.info(path)) {
    log::info("data.format is given, so {} is not used", path);
  }
  return choice;
}

std::string ConfigFolder::data_path(const Settings& settings, std::string_view key) const {
  if (!settings.has(key))
    fail("{}: {} is missing. Set it to a file, folder or glob", config_path_, key);
  if (is_memory_table(settings.text(key))) return settings.text(key);
  std::string given = any_path(settings, key);
  if (given == kStandardStream) return given;
  std::string beside = join_path(folder_, given);
  if (file_system_.info(beside)) return beside;
  std::string pattern = join_path(escape_glob(folder_), given);
  if (!file_system_.glob(pattern).empty()) return pattern;
  if (settings.origin(key) == kCommandLine &&
      (file_system_.info(given) || !file_system_.glob(given).empty())) {
    return given;
  }
  fail("{} names {}, and there is no such file or folder", settings.where(key), beside);
}

std::string ConfigFolder::file_path(const Settings& settings, std::string_view key) const {
  std::string path = data_path(settings, key);
  if (!file_system_.is_file(path)) {
    fail("{} must name one file, and names {}", settings.where(key), path);
  }
  return path;
}

}  // namespace scull
