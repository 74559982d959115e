#include "scull/submit/package.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "scull/base/error.h"
#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/dist/address.h"
#include "scull/job/remote_config.h"
#include "scull/job/shell_command.h"

namespace scull::submit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StagedFile, name, key, is_executable)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, work_folder, command, files, files_folder, inputs,
                                   output, environment)

namespace {

/// Its path from the working directory, or its last part if it lies outside.
std::string staged_name(const std::string& path) {
  const std::filesystem::path here = std::filesystem::current_path();
  const std::filesystem::path name = (here / path).lexically_normal().lexically_relative(here);
  return name.empty() || *name.begin() == ".." ? base_name(path) : name.string();
}

bool is_yaml(const std::string& name) { return name.ends_with(".yaml") || name.ends_with(".yml"); }

/// Whether it has a key whose value is a credential.
bool names_secret(std::string_view text) {
  const std::string spaced = " " + std::string(text);
  return std::ranges::any_of(
      split("fs_ugi|passwd| ak:| sk:|{ak:|{sk:|,ak:|,sk:|\"ak\"|\"sk\"", '|'),
      [&](std::string_view key) { return spaced.find(key) != std::string::npos; });
}

bool holds_secrets(const Submission& job, const StagedFile& file) {
  const auto has = [&](std::string_view text) {
    return file.bytes.find(text) != std::string::npos;
  };
  constexpr size_t kTelling = 6;
  const auto shows = [&](const std::string& secret) {
    return secret.size() >= kTelling && has(secret);
  };
  if (std::ranges::any_of(job.secrets, shows)) return true;
  return is_yaml(file.name) &&
         std::ranges::any_of(split(file.bytes, '\n'), [](std::string_view line) {
           return names_secret(line.substr(0, line.find('#')));
         });
}

/// A command may still name it with `-b`.
std::string backend_without_secrets(const Submission& job) {
  return nlohmann::json{{"config", {{"communicator", job.flags}}}}.dump(1) + "\n";
}

class Collector {
 public:
  explicit Collector(const Submission& job) : job_(job) {}

  void add(const std::string& path, int depth = 0) {
    constexpr int kDeepest = 32;
    if (disk_.is_folder(path)) {
      if (depth == kDeepest)
        fail("{}: folders are nested too deeply, or a link leads in a circle", path);
      for (const std::string& name : disk_.list(path)) {
        if (!name.starts_with('.') && name != "scull-jobs") add(join_path(path, name), depth + 1);
      }
      return;
    }
    StagedFile file{.name = staged_name(path)};
    const auto [known, is_new] = sources_.emplace(file.name, canonical_path(path));
    if (!is_new && known->second == canonical_path(path)) return;
    if (!is_new)
      fail("{} and {} would both be {} in the job's folder", known->second, path, quote(file.name));
    const bool is_backend = canonical_path(path) == canonical_path(job_.path);
    file.bytes = is_backend ? backend_without_secrets(job_) : disk_.read_all(path);
    file.is_executable = access(path.c_str(), X_OK) == 0;
    file.holds_secrets = holds_secrets(job_, file);
    file.key = fmt::format("{}-{}", files.size(), base_name(file.name).substr(0, 60));
    std::ranges::replace_if(
        file.key, [](unsigned char c) { return c >= 0x80 || (std::isalnum(c) == 0 && c != '.'); },
        '-');
    files.push_back(std::move(file));
  }

  std::vector<StagedFile> files;

 private:
  const Submission& job_;
  FileSystem& disk_ = local_file_system();
  std::map<std::string, std::string> sources_;
};

void replace_paddlerec(std::vector<ShellCommand::Word>& words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!base_name(word->text).starts_with("python")) continue;
    auto flag = word + 1;
    while (flag != words.end() && flag->text == "-u") ++flag;
    if (words.end() - flag < 2 || flag->text != "-m" || flag[1].text != "paddlerec.run") continue;
    word->typed = word->text = "scull";
    word->is_program = true;
    flag[1].typed = flag[1].text = "run";
    words.erase(word + 1, flag + 1);
  }
}

std::string command_of(const Submission& job, const std::vector<StagedFile>& files,
                       const std::vector<std::string>& overrides) {
  const std::string config = "./" + files[0].name;
  ShellCommand command(job.start_command.empty() ? "scull run -m " + shell_quote(config)
                                                 : job.start_command);
  std::vector<ShellCommand::Word>& words = command.words;
  if (job.start_command.find('\n') == std::string::npos) {
    // Overrides must not end up in a comment.
    words.erase(
        std::ranges::find_if(words, [](const auto& word) { return word.typed.starts_with('#'); }),
        words.end());
  }
  replace_paddlerec(words);
  const auto program = std::ranges::find_if(words, [](const ShellCommand::Word& word) {
    return word.is_program && base_name(word.text) == "scull";
  });
  if (program == words.end()) {
    if (!overrides.empty())
      fail("-o cannot reach the config, since submit.start_cmd does not call scull");
    return command.typed();
  }
  const auto end =
      std::find_if(program + 1, words.end(), [](const auto& word) { return word.is_program; });
  for (auto word = program; word + 1 < end; ++word) {
    if (word->text != "-m" && word->text != "--config_yaml") continue;
    const bool is_staged =
        std::ranges::count(files, staged_name(word[1].text), &StagedFile::name) > 0;
    const bool is_ours = is_staged && staged_name(word[1].text) == files[0].name;
    if (is_staged && !is_ours)
      log::warn("submit.start_cmd names {}, and -m names {}, which is what runs",
                quote(word[1].text), config);
    if (!is_ours) word[1].replace(config);
  }
  for (const std::string& assignment : overrides) end[-1].typed += " -o " + shell_quote(assignment);
  return command.typed();
}

}  // namespace

std::string own_machine() { return dist::own_host_name() + ":"; }

std::string Recipe::text() const {
  try {
    return nlohmann::json(*this).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("a name or path of the job is not UTF-8");
  }
}

Recipe Recipe::parse(const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<Recipe>();
  } catch (const nlohmann::json::exception&) {
    fail("{} is not as `scull submit` of this version sets it", kRecipeVariable);
  }
}

std::string label_of(const std::string& job_name) {
  constexpr size_t kLongest = 40;
  std::string plain = to_lower(job_name);
  std::ranges::replace(plain, '_', '-');
  std::string label;
  for (const char c : plain) {
    const bool is_letter = c >= 'a' && c <= 'z';
    if (is_letter || (!label.empty() && (c == '-' || (c >= '0' && c <= '9')))) label += c;
  }
  if (label == plain && !label.empty() && label.size() <= kLongest && !label.ends_with('-'))
    return label;
  return fmt::format("{}-{}", label.empty() ? "job" : label.substr(0, kLongest - 9),
                     Checksum::of(job_name).substr(0, 8));
}

Package make_package(const Submission& job, const std::string& config,
                     const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    const std::string key = assignment.substr(0, assignment.find('='));
    if (!is_secret_key(key) && !key.ends_with("fs_ugi") &&
        key.find("fs_client") == std::string::npos)
      continue;
    fail("{} would stand in the job's command. Use config.fs_ugi in {}", quote(key), job.path);
  }
  if (names_secret(job.start_command))
    fail("{}: submit.start_cmd would show a credential. Use config.fs_ugi", job.path);
  if (!local_file_system().is_file(config))
    fail("{}: a config that is submitted must be a file on this machine", config);
  Collector collector(job);
  collector.add(config);
  for (const std::string& glob : job.files) {
    const std::vector<std::string> paths =
        local_file_system().info(glob) ? std::vector{glob} : local_file_system().glob(glob);
    if (paths.empty()) log::warn("submit.files: nothing matches {}", quote(glob));
    for (const std::string& path : paths) collector.add(path);
  }
  Package package;
  package.files = std::move(collector.files);
  Recipe& recipe = package.recipe;
  recipe.command = command_of(job, package.files, overrides);
  for (const StagedFile& file : package.files)
    recipe.files.push_back({file.name, file.key, file.is_executable});
  recipe.inputs = job.inputs;
  if (!job.output.empty()) recipe.output = join_path(job.output, label_of(job.job_name));
  recipe.environment = job.flags;
  recipe.environment["PADDLE_PADDLEREC_ROLE"] = "WORKER";
  if (!job.fs_name.empty()) recipe.environment["SCULL_FS_NAME"] = job.fs_name;
  return package;
}

}  // namespace scull::submit
