#pragma once

#include "scull/base/file_system.h"
#include "scull/config/settings.h"
#include "scull/data/readers/user_reader.h"
#include "scull/job/job.h"
#include "scull/job/stock_files.h"

/// The keys for users' readers, and the `UserReader` that they describe.
namespace scull {

/// Those of both dialects, and those that only the 2.x dialect has.
std::vector<Key> loader_keys();
std::vector<Key> pipe_keys();
/// Whether the key is one of those, and so also counts without a config.
bool is_loader_key(std::string_view name);
/// Whether a `reader_type`, in lower case, is one that PaddleRec reads through a `pipe_command`.
bool is_dataset_type(std::string_view type);
LoaderChoice read_loader_choice(const Settings& settings);

/// Where a reader is named, and with which settings.
struct ReaderOrigin {
  FileSystem& file_system;
  const Settings& settings;
  const StockFiles& stock;
  /// The whole config; null on the command line, where the saved model's copy stands in.
  const ConfigNode* root = nullptr;
  std::string config_path;
  /// The config's folder; on the command line, the reader's.
  std::string folder;
};

// Each of these completes `choice` so that a user's reader is run. But a reader that is absent or
// one of PaddleRec's own gives way to Scull's parser for the files that it would read for `model`.

/// A Python file with a class. Nothing changes if there is neither that file nor a parser for its
/// name.
void use_reader_file(const ReaderOrigin& origin, const std::string& path,
                     UserReader::Protocol protocol, std::string_view model, ReaderChoice& choice);
/// `runner.pipe_command`.
void use_pipe_command(const ReaderOrigin& origin, std::string_view model, ReaderChoice& choice);
/// For a saved model: the file after `--reader`, of any protocol, or else any `pipe_command`.
void use_named_reader(FileSystem& file_system, const Settings& settings, const std::string& path,
                      std::string_view model, ReaderChoice& choice);

/// Adds what a resumed run must share of a user's reader. `suffix` tells phases apart.
void identify_reader(const Settings& settings, const ReaderChoice& choice,
                     const std::string& suffix, std::map<std::string, std::string>& identity);

}  // namespace scull
