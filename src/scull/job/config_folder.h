#pragma once

#include <string>

#include "scull/base/file_system.h"
#include "scull/config/settings.h"
#include "scull/job/job.h"
#include "scull/job/stock_files.h"

namespace scull {

struct ReaderOrigin;

/// The folder that holds a config. In PaddleRec its Python files are the model and the readers;
/// here they decide which built-in ones may stand in. A user's own code is never replaced in
/// silence.
class ConfigFolder {
 public:
  /// Relative paths start at `folder`, which is empty for the working directory. `root` is the
  /// whole config, for users' readers. `file_system` and `stock` must outlive it and its copies.
  ConfigFolder(FileSystem& file_system, std::string config_path, std::string folder,
               const StockFiles& stock, ConfigNode root);

  /// The model that the key `model` names, or else the folder. Logs which.
  const ModelDefinition& model() const;

  /// The same for a phase of the 1.8 dialect, whose `model` is a file or a built-in name. `reason`
  /// gets what to log.
  const ModelDefinition& phase_model(const ConfigNode& phase, std::string& reason) const;

  /// What the module in `reader_key`, or the `pipe_command`, implies, with the `data` keys on top.
  ReaderChoice reader(const Settings& settings, std::string_view reader_key,
                      std::string_view model) const;
  /// The same for the file in `dataset.data_converter`, which declared slots take the place of.
  ReaderChoice converter(const Settings& settings, std::string_view model) const;

  const ConfigNode& root() const { return root_; }
  FileSystem& file_system() const { return file_system_; }
  const std::string& path() const { return folder_; }
  const StockFiles& stock() const { return stock_; }

  /// The value of a data key, as a path from the working directory.
  std::string data_path(const Settings& settings, std::string_view key) const;
  /// The same for a key that must name one file.
  std::string file_path(const Settings& settings, std::string_view key) const;

 private:
  void check_model_files(const std::string& model) const;
  ReaderOrigin origin(const Settings& settings) const;
  std::string module_path(const Settings& settings, std::string_view key) const;
  bool uses_pipe(const Settings& settings, std::string_view reader_key) const;
  /// Completes `choice` from the reader at `path`, which need not exist, and which `key` may name.
  ReaderChoice with_reader(ReaderChoice choice, const Settings& settings, std::string_view key,
                           const std::string& path, std::string_view model) const;

  FileSystem& file_system_;
  std::string config_path_;
  std::string folder_;
  const StockFiles& stock_;
  ConfigNode root_;
};

}  // namespace scull
