#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scull/config/settings.h"
#include "scull/remote/any_file_system.h"

/// The keys that say how `hdfs:` and `afs:` paths are reached.
namespace scull {

std::vector<Key> remote_keys();
bool is_remote_key(std::string_view name);
/// Its value must never be shown or saved.
bool is_secret_key(std::string_view name);

/// Hands the accounts that a config names to `any_file_system`.
class RemoteKeys {
 public:
  /// Once per runner. `model_keys` are those that name saved models in this dialect alone.
  void use(const Settings& settings, std::vector<std::string_view> model_keys);

 private:
  HadoopAccounts given_;
};

/// For a command without a config. Without any of these keys, the accounts stay as they are.
void use_remote_overrides(const std::vector<std::string>& overrides, const std::string& model = "");

}  // namespace scull
