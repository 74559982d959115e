#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/base/file_system.h"

namespace scull {

struct StarterRequest {
  /// A file, folder or glob.
  std::string data;
  /// A column's name, or its number from 1.
  std::string label;
  std::string model = "deepfm";
  /// Where the config will lie, which its data path is relative to.
  std::string out;
  /// `key=value` for `data.task` and the keys that say how files are read.
  std::vector<std::string> overrides;
  /// False where the caller has features of its own, and so can do without any guess.
  bool needs_features = true;
};

struct StarterConfig {
  /// YAML, with comments.
  std::string text;
  std::string label;
  std::string task;
  std::vector<std::string> features;
  std::vector<std::string> left_out;
};

/// Whether `StarterRequest::overrides` has a use for the key.
bool is_starter_key(std::string_view name);

/// A config that trains well on the data as it is, from a look at its first rows.
StarterConfig make_starter_config(FileSystem& file_system, const StarterRequest& request);

}  // namespace scull
