#pragma once

#include <string>

#include "scull/base/file_system.h"
#include "scull/config/settings.h"
#include "scull/job/job.h"
#include "scull/job/stock_files.h"

namespace scull {

/// The folder that holds a config. In PaddleRec its Python files are the model and the readers;
/// here they decide which built-in ones may stand in. A user's own code is never replaced in
/// silence.
class ConfigFolder {
 public:
  ConfigFolder(FileSystem& file_system, const std::string& config_path, const StockFiles& stock);

  /// The model that the key `model` names, or else the folder. Logs which.
  const ModelDefinition& model(const ConfigNode& root) const;

  /// What the module in `reader_key` implies, with the `data` keys on top.
  ReaderChoice reader(const Settings& settings, std::string_view reader_key,
                      std::string_view model) const;

  FileSystem& file_system() const { return file_system_; }

  /// The value of a data key, as a path from the working directory.
  std::string data_path(const Settings& settings, std::string_view key) const;

 private:
  void check_model_files(const std::string& model) const;

  FileSystem& file_system_;
  std::string config_path_;
  std::string folder_;
  const StockFiles& stock_;
};

/// What the `data` keys alone say.
ReaderChoice reader_from_data_keys(const Settings& settings);

/// The value of a path key. Throws for a URL, which would otherwise become a local folder.
std::string local_path(const Settings& settings, std::string_view key);

}  // namespace scull
