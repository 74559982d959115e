#include "scull/job/remote_config.h"

#include <algorithm>
#include <cstdlib>

#include "scull/base/error.h"
#include "scull/job/job.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {
namespace {

using remote::HadoopAccount;

constexpr std::string_view kName = "runner.fs_name";
constexpr std::string_view kUgi = "runner.fs_ugi";
constexpr std::string_view kUri = "runner.fs_client.uri";
constexpr std::string_view kUser = "runner.fs_client.user";
constexpr std::string_view kPassword = "runner.fs_client.passwd";
constexpr std::string_view kProgram = "runner.fs_client.hadoop_bin";

/// PaddleRec hands this key to a shell, and its configs start it with `$HADOOP_HOME`.
std::string program_in(const Settings& settings) {
  std::string path = settings.text_or_empty(kProgram);
  if (!path.starts_with('$')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  std::string name = path.substr(1, end - 1);
  std::erase_if(name, [](char c) { return c == '{' || c == '}'; });
  const char* value = std::getenv(name.c_str());
  // A config with this key may well use only local paths, so a fault waits for the first call.
  return value != nullptr ? value + path.substr(end) : path;
}

void take(HadoopAccount& earlier, const HadoopAccount& account, const Settings& settings) {
  if (account == HadoopAccount()) return;
  if (earlier != HadoopAccount() && earlier != account) {
    fail("{}: the runners of one command must agree in fs_name, fs_ugi and fs_client",
         settings.origin("runner.name"));
  }
  earlier = account;
}

HadoopAccounts completed(HadoopAccounts accounts) {
  HadoopAccount& data = accounts.of_data;
  HadoopAccount& models = accounts.of_models;
  // A password never goes to another file system than the one that it was given for.
  const bool is_one = data.file_system.empty() || models.file_system.empty() ||
                      data.file_system == models.file_system;
  for (const auto part : {&HadoopAccount::file_system, &HadoopAccount::ugi}) {
    if (is_one && (data.*part).empty()) data.*part = models.*part;
    if (is_one && (models.*part).empty()) models.*part = data.*part;
  }
  data.program = models.program;
  return accounts;
}

HadoopAccount data_account(const Settings& settings) {
  return {any_path(settings, kName), settings.text_or_empty(kUgi)};
}

HadoopAccount models_account(const Settings& settings) {
  if (settings.has(kPassword) && !settings.has(kUser))
    fail("{} needs {}", settings.where(kPassword), kUser);
  HadoopAccount account;
  account.file_system = any_path(settings, kUri);
  if (settings.has(kUser))
    account.ugi = settings.text(kUser) + ',' + settings.text_or_empty(kPassword);
  account.program = program_in(settings);
  return account;
}

}  // namespace

std::vector<Key> remote_keys() {
  using keys::kOperational;
  using keys::text;
  return {
      text(kName, kOperational, "",
           "The file system of [`hdfs:` and `afs:` paths](storage.md#hdfs-and-afs) that name none, "
           "such as `hdfs://namenode:8020`."),
      text(kUgi, kOperational, "", "`user,password` for it. It is never shown or saved."),
      text(kUri, kOperational, "", "As `fs_name`, for saved models, if theirs differs."),
      text(kUser, kOperational, "", "The user for that one."),
      text(kPassword, kOperational, "", "That user's password. It is never shown or saved."),
      text(kProgram, kOperational, "",
           "Hadoop's client; `$HADOOP_HOME/bin/hadoop` or `hadoop` if not given."),
  };
}

bool is_remote_key(std::string_view name) {
  return std::ranges::count(remote_keys(), name, &Key::name) > 0;
}

bool is_secret_key(std::string_view name) {
  return name == kUgi || name == kUser || name == kPassword;
}

void RemoteKeys::use(const Settings& settings, std::vector<std::string_view> model_keys) {
  take(given_.of_data, data_account(settings), settings);
  take(given_.of_models, models_account(settings), settings);
  model_keys.insert(model_keys.end(), {"runner.warm_start", kPretrainedModelKey});
  for (const std::string_view key : model_keys) {
    if (settings.has(key)) given_.model_folders.push_back(any_path(settings, key));
  }
  use_hadoop_accounts(completed(given_));
}

void use_remote_overrides(const std::vector<std::string>& overrides, const std::string& model) {
  ConfigNode root;
  for (const std::string& assignment : overrides) apply_override(root, assignment);
  ConfigNode relevant{.kind = ConfigNode::Kind::kMap};
  for (ConfigNode& node : flatten(root)) {
    if (is_remote_key(node.key)) relevant.children.push_back(std::move(node));
  }
  if (relevant.children.empty()) return;
  const Settings settings(relevant, remote_keys());
  HadoopAccounts accounts;
  accounts.of_data = data_account(settings);
  accounts.of_models = models_account(settings);
  accounts.model_folders = {model};
  use_hadoop_accounts(completed(std::move(accounts)));
}

}  // namespace scull
