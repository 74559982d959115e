#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "scull/job/backend_config.h"

/// Starts jobs on other machines. A user's text travels only as data: in JSON, in the environment,
/// or as one quoted word of `Recipe::command`.
namespace scull::submit {

/// The variable that brings a `Recipe` to each process.
inline constexpr const char* kRecipeVariable = "SCULL_JOB";

/// Open MPI sends no standard input to the ranks on mpirun's own machine. For them, this variable
/// has what `own_machine` gives there, and then the path of that input.
inline constexpr const char* kInputVariable = "SCULL_INPUT";
std::string own_machine();

struct StagedFile {
  /// In the job's folder.
  std::string name;
  /// A name for it that any system takes.
  std::string key;
  bool is_executable = false;
  std::string bytes;
  bool holds_secrets = false;
};

/// What a process of a submitted job does. It holds no secret.
struct Recipe {
  std::string work_folder;
  /// For a shell.
  std::string command;
  /// Without their bytes.
  std::vector<StagedFile> files;
  /// Where those lie under their keys; empty if they come by standard input.
  std::string files_folder;
  /// As `Submission::inputs`.
  std::map<std::string, std::string> inputs;
  std::string output;
  /// Is added to the command's.
  std::map<std::string, std::string> environment;

  /// Throws an `InputError` if some text is not UTF-8.
  std::string text() const;
  static Recipe parse(const std::string& text);
};

struct Package {
  Recipe recipe;
  std::vector<StagedFile> files;
};

/// The job's name as a DNS label, short enough for its pods' names to be labels too.
std::string label_of(const std::string& job_name);

/// Collects the config and `submit.files` from this machine, and makes the command. The recipe
/// lacks its folders.
Package make_package(const Submission& job, const std::string& config,
                     const std::vector<std::string>& overrides);

}  // namespace scull::submit
