#include "scull/job/reader_config.h"

#include <algorithm>
#include <array>

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/job/config_for_readers.h"
#include "scull/job/recall_config.h"
#include "scull/job/shell_command.h"
#include "scull/models/classic/images.h"
#include "scull/process/python.h"

namespace scull {
namespace {

using Protocol = UserReader::Protocol;

constexpr std::string_view kCommand = "runner.pipe_command";

std::string module_of(const std::string& file) {
  const std::string name = base_name(file);
  return name.substr(0, name.rfind('.'));
}

bool is_image_model(std::string_view name) {
  const ModelDefinition* definition = Registry<ModelDefinition>::find(name);
  return definition != nullptr && classic::reads_images(*definition);
}

/// What the stock reader of that name in the folder of `owner` reads for `model`; nothing if Scull
/// has no parser for it.
std::optional<ReaderChoice> native_reader(std::string_view module, std::string_view owner,
                                          std::string_view model) {
  if (std::optional<std::string> format = recall_format(module, owner)) {
    return ReaderChoice{std::move(format)};
  }
  // dssm has one format, but for the reader whose lines start with an id and a content.
  if (owner == "dssm" && module != "bq_reader_train_insid") return ReaderChoice{"dssm"};
  if (owner == "multiview-simnet" && module.starts_with("bq_reader_")) return ReaderChoice{"slot"};
  if (owner == "din" || owner == "dien") return ReaderChoice{"din"};
  if (is_image_model(owner)) return ReaderChoice{std::string(kImageFormat)};
  if (owner == "textcnn") return ReaderChoice{"textcnn"};
  if (owner == "bst") return ReaderChoice{"slot"};
  if (owner == "slot_dnn" && module != "inmemorydataset_reader") return ReaderChoice{"feasign"};
  if (module == "reader" && owner == "dcn") return ReaderChoice{"slot-dcn"};
  if (module == "reader" && owner == "dcn_v2") return ReaderChoice{"slot-dcn-v2"};
  if (module == "criteo_reader" && owner == "autoint") return ReaderChoice{"autoint"};
  const bool reads_census = owner == "share_bottom" || owner == "mmoe" || owner == "ple";
  if (module == "census_reader" || (module == "reader" && reads_census))
    return ReaderChoice{"census"};
  if (module == "esmm_reader" || (module == "reader" && owner == "esmm"))
    return ReaderChoice{"ali-ccp"};
  if (module == "benchmark_reader") {
    return ReaderChoice{std::string(kCriteoRawFormat), model == "deepfm" ? "python2" : "xxh32"};
  }
  if (module == "criteo_reader" || module == "criteo_lr_reader" ||
      module == "queuedataset_reader") {
    return ReaderChoice{"slot"};
  }
  return std::nullopt;
}

/// Returns whether there is a parser for the file, which need not exist.
bool use_parser(const ReaderOrigin& origin, const std::string& path, std::string_view model,
                ReaderChoice& choice) {
  std::optional<ReaderChoice> implied = native_reader(module_of(path), model, model);
  if (origin.file_system.is_file(path)) {
    implied.reset();
    for (const std::string& stock : origin.stock.paths_of(origin.file_system.read_all(path))) {
      if (find_model_named(base_name(parent_path(stock))) == nullptr) continue;
      implied = native_reader(module_of(stock), base_name(parent_path(stock)), model);
    }
  }
  if (!implied) return false;
  choice.format = implied->format;
  if (!choice.hash) choice.hash = implied->hash;
  return true;
}

/// A checksum of the Python files in the folders that a reader imports from first.
std::string digest_of_modules(const ReaderOrigin& origin, const UserReader& reader) {
  std::set<std::string> folders{reader.config_folder};
  if (!reader.script.empty()) folders.insert(parent_path(canonical_path(reader.script)));
  Checksum digest;
  for (const std::string& folder : folders) {
    for (const std::string& name : origin.file_system.list(folder)) {
      const std::string path = join_path(folder, name);
      if (name.ends_with(".py") && origin.file_system.is_file(path)) {
        digest.add(origin.file_system.read_all(path));
      }
    }
  }
  return digest.hex();
}

/// Completes a reader that knows what it runs. `digest` is that of its code.
void use_reader(const ReaderOrigin& origin, std::shared_ptr<UserReader> reader,
                const std::string& saved_name, const std::string& digest, ReaderChoice& choice) {
  const Settings& settings = origin.settings;
  reader->config_folder = canonical_path(origin.folder);
  reader->config_path = canonical_path(origin.config_path);
  reader->seed = settings.integer("runner.seed");
  const std::string& split = settings.text("runner.split_reader");
  if (split != "auto") reader->may_be_split = split == "true";
  if (origin.root != nullptr) {
    reader->config = config_for_readers(*origin.root, ConfigPart::kAll);
    reader->samples_key =
        Checksum::of(digest + config_for_readers(*origin.root, ConfigPart::kShapingSamples));
    if (settings.has("runner.cache_dir")) reader->samples_key += digest_of_modules(origin, *reader);
    reader->own_keys = keys_left_to_readers(*origin.root, settings);
    choice.record = {saved_name,
                     digest,
                     config_for_readers(*origin.root, ConfigPart::kWithoutSecrets),
                     reader->class_name.value_or("Reader"),
                     reader->has_ins_id.value_or(false),
                     reader->has_content.value_or(false)};
  }
  choice.format = kUserReaderFormat;
  choice.user = std::move(reader);
}

/// `python`, `python3`, `python3.7` and so on. Python 2 is left to the `PATH`.
bool is_python(std::string_view program) {
  return program == "python" || (program.starts_with("python3") &&
                                 program.find_first_not_of(".0123456789", 7) == program.npos);
}

/// PaddleRec's two arguments would be files to these, or bad syntax.
bool is_standard_tool(const std::string& program) {
  constexpr std::string_view kTools =
      "awk bzcat bzip2 cat cut dd done echo egrep esac exit false fgrep fi gawk grep gunzip gzip "
      "head iconv jq kill lz4 mawk nl paste printf pv rev sed shuf sleep sort tac tail tee tr true "
      "uniq wait xz xzcat zcat zstd zstdcat : }";
  return std::ranges::count(split(kTools, ' '), base_name(program)) > 0;
}

bool is_script(const ShellCommand::Word& word) {
  constexpr std::array kEndings{".py", ".sh", ".awk", ".sed", ".pl", ".rb", ".jq"};
  return std::ranges::any_of(kEndings, [&](auto ending) { return word.text.ends_with(ending); });
}

/// Whether a worker can run the script in place of a shell, and then give it blocks of lines: it
/// ends by starting a generator, and has no other dealings with its input and output.
bool only_runs_a_generator(std::string_view source) {
  constexpr std::string_view kStart = ".run_from_stdin()";
  std::string code;
  for (const std::string_view line : split(source, '\n')) {
    if (trim(line).starts_with('#') || trim(line).empty()) continue;
    // What it prints are samples too.
    if (line.find("print(") != line.npos && line.find("file=") == line.npos) return false;
    code.append(trim(line)) += '\n';
  }
  if (!trim(code).ends_with(kStart)) return false;
  code.resize(code.rfind(kStart));
  constexpr std::array kOtherDealings{"stdin", "stdout", "_gen_str", "fileinput"};
  return std::ranges::none_of(kOtherDealings,
                              [&](auto text) { return code.find(text) != code.npos; });
}

/// A command, changed as PaddleRec changes it.
class Pipe {
 public:
  Pipe(const ReaderOrigin& origin, const std::string& text)
      : origin_(origin), text_(text), command_(text) {
    std::vector<ShellCommand::Word>& words = command_.words;
    const bool runs_python = command_.is_plain && words.size() > 1 && is_python(words[0].text);
    for (ShellCommand::Word& word : words) {
      if (word.is_program && is_python(word.text)) {
        word.replace(python_interpreter());
      } else if (origin.root != nullptr) {
        look_beside_config(word);
      }
    }
    if (runs_python && words[1].text.ends_with(".py")) script_ = words[1].text;
  }

  /// Empty unless the command only runs a Python file.
  const std::string& script() const { return script_; }

  void use(ReaderChoice& choice) const {
    const Settings& settings = origin_.settings;
    auto reader = std::make_shared<UserReader>();
    const std::vector<std::string> appended{canonical_path(origin_.config_path),
                                            canonical_path(origin_.folder)};
    reader->protocol = Protocol::kCommand;
    reader->name = script_.empty() ? "the command " + quote(text_) : "the reader " + script_;
    reader->command = with_arguments(appended);
    if (origin_.file_system.is_file(script_) &&
        only_runs_a_generator(origin_.file_system.read_all(script_))) {
      reader->protocol = Protocol::kGenerator;
      reader->script = script_;
      for (const auto& word : std::span(command_.words).subspan(2)) {
        reader->arguments.push_back(word.text);
      }
      std::ranges::copy(appended, std::back_inserter(reader->arguments));
    }
    const auto given = [&](std::string_view key) {
      return origin_.root != nullptr || settings.given(key) ? std::optional(settings.flag(key))
                                                            : std::nullopt;
    };
    reader->has_ins_id = given("runner.parse_ins_id");
    reader->has_content = given("runner.parse_content");
    use_reader(origin_, std::move(reader), script_.empty() ? "pipe_command" : base_name(script_),
               digest(), choice);
  }

 private:
  /// Besides what starts with `train_reader_path`, this finds a script that is only there.
  void look_beside_config(ShellCommand::Word& word) const {
    constexpr std::string_view kReader = "runner.train_reader_path";
    const Settings& settings = origin_.settings;
    const bool is_reader = settings.has(kReader) && word.text.starts_with(settings.text(kReader));
    if (!is_reader && (!is_script(word) || origin_.file_system.is_file(word.text))) return;
    const std::string beside = join_path(origin_.folder.empty() ? "." : origin_.folder, word.text);
    if (origin_.file_system.is_file(beside)) word.replace(beside);
  }

  /// They go to the last stage that is not a standard tool.
  std::string with_arguments(const std::vector<std::string>& arguments) const {
    ShellCommand command = command_;
    ShellCommand::Word* last = nullptr;
    bool takes_them = false;
    for (ShellCommand::Word& word : command.words) {
      if (word.is_program || word.gap.find_first_not_of(" \t") != std::string::npos) {
        takes_them = word.is_program && !is_standard_tool(word.text);
      }
      if (takes_them) last = &word;
    }
    for (const std::string& argument : arguments) {
      if (last != nullptr) last->typed += " " + shell_quote(argument);
    }
    return command.typed();
  }

  /// Of the text, and of the scripts that it names.
  std::string digest() const {
    Checksum digest;
    digest.add(text_);
    for (const ShellCommand::Word& word : command_.words) {
      const bool is_own_program = word.is_program && word.text != python_interpreter() &&
                                  word.text.find('/') != std::string::npos;
      if ((is_script(word) || is_own_program) && origin_.file_system.is_file(word.text)) {
        digest.add(origin_.file_system.read_all(word.text));
      }
    }
    return digest.hex();
  }

  const ReaderOrigin& origin_;
  std::string text_;
  ShellCommand command_;
  std::string script_;
};

}  // namespace

void use_reader_file(const ReaderOrigin& origin, const std::string& path, Protocol protocol,
                     std::string_view model, ReaderChoice& choice) {
  if (use_parser(origin, path, model, choice) || !origin.file_system.is_file(path)) return;
  auto reader = std::make_shared<UserReader>();
  reader->protocol = protocol;
  reader->name = "the reader " + path;
  reader->script = path;
  if (protocol == Protocol::kClass18 && origin.root != nullptr) {
    reader->class_name = origin.settings.text("dataset.reader_class_name");
  }
  use_reader(origin, std::move(reader), base_name(path),
             Checksum::of(origin.file_system.read_all(path)), choice);
}

void use_pipe_command(const ReaderOrigin& origin, std::string_view model, ReaderChoice& choice) {
  const Settings& settings = origin.settings;
  const Pipe pipe(origin, settings.text(kCommand));
  const std::string& script = pipe.script();
  const bool has_extras =
      settings.flag("runner.parse_ins_id") || settings.flag("runner.parse_content");
  if (!script.empty() && !has_extras && use_parser(origin, script, model, choice)) return;
  if (!script.empty() && !origin.file_system.is_file(script)) {
    fail("{} runs {}, and there is no such file in the working directory{}",
         settings.where(kCommand), script, origin.root != nullptr ? " or beside the config" : "");
  }
  pipe.use(choice);
}

void use_named_reader(FileSystem& file_system, const Settings& settings, const std::string& path,
                      std::string_view model, ReaderChoice& choice) {
  if (path.empty() && !settings.has(kCommand)) return;
  if (choice.format || (!path.empty() && settings.has(kCommand))) {
    fail("give only one of --reader, {} and data.format", kCommand);
  }
  const std::string folder = parent_path(path);
  const ReaderOrigin origin{
      file_system, settings, StockFiles::built_in(), nullptr, join_path(folder, "config.yaml"),
      folder};
  if (path.empty()) return use_pipe_command(origin, model, choice);
  if (!file_system.is_file(path)) fail("--reader names {}, and there is no such file", path);
  if (!path.ends_with(".py")) return Pipe(origin, shell_quote(canonical_path(path))).use(choice);
  if (use_parser(origin, path, model, choice)) return;

  const std::string source = file_system.read_all(path);
  const auto has = [&](const char* text) { return source.find(text) != std::string::npos; };
  if (has("RecDataset")) {
    use_reader_file(origin, path, Protocol::kDataset, model, choice);
  } else if (!has("stdin") && (has("generate_sample") || has("paddlerec"))) {
    use_reader_file(origin, path, Protocol::kClass18, model, choice);
  } else {
    Pipe(origin, "python " + shell_quote(path)).use(choice);
  }
}

void identify_reader(const Settings& settings, const ReaderChoice& choice,
                     const std::string& suffix, std::map<std::string, std::string>& identity) {
  if (!choice.record) return;
  const ReaderRecord& record = *choice.record;
  identity["the reader's code" + suffix] = "checksum " + record.digest;
  identity["runner.split_reader"] = settings.text("runner.split_reader");
  if (choice.user->class_name) identity["dataset.reader_class_name" + suffix] = record.class_name;
  if (!choice.user->command.empty()) {
    identity["runner.parse_ins_id"] = to_string(Setting(record.has_ins_id));
    identity["runner.parse_content"] = to_string(Setting(record.has_content));
  }
  std::vector<std::string> names;
  for (const auto& [key, value] : choice.user->own_keys) {
    identity[key] = value;
    names.push_back(key);
  }
  identity["the keys that Scull leaves to the reader"] = names.empty() ? "none" : join(names);
}

}  // namespace scull
