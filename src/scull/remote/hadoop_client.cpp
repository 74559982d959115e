#include "scull/remote/hadoop_client.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <filesystem>
#include <random>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/process/scratch_folder.h"
#include "scull/process/subprocess.h"

namespace scull::remote {
namespace {

constexpr std::string_view kUploadPrefix = "/.scull-upload-";
constexpr int kAccountDescriptor = 20;  // Shell scripts use low numbers for their own ends.
constexpr int kFirstFileDescriptor = 21;
/// An upload says nothing until it ends, and gets the time that this rate would take.
constexpr double kSlowestBytesPerSecond = 1e6;

/// What the client says when trying again would not help.
constexpr std::array<std::string_view, 13> kRefusals{"Permission denied",
                                                     "AccessControlException",
                                                     "uthenticat",
                                                     "No FileSystem for scheme",
                                                     "Incomplete HDFS URI",
                                                     "Wrong FS",
                                                     "not a directory",
                                                     "Is a directory",
                                                     "not a valid DFS filename",
                                                     "URISyntaxException",
                                                     "Illegal",
                                                     "JAVA_HOME",
                                                     "Could not find or load main class"};

/// The shell takes every path for a pattern.
std::string escaped(std::string_view path, std::string_view special = "\\*?[]{}") {
  std::string text;
  for (const char c : path) {
    if (special.find(c) != std::string_view::npos) text += '\\';
    text += c;
  }
  return text;
}

std::string account_xml(std::string_view ugi) {
  std::string value;
  for (const char c : ugi) {
    value += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return fmt::format(
      "<configuration><property><name>hadoop.job.ugi</name><value>{}</value></property>"
      "</configuration>\n",
      value);
}

std::string find_program(const std::string& given) {
  if (!given.empty()) return given;
  const std::string home = environment_value("HADOOP_HOME");
  const std::string in_home = home.empty() ? "" : join_path(home, "bin/hadoop");
  return access(in_home.c_str(), X_OK) == 0 ? in_home : "hadoop";
}

/// From a line such as `-rw-r--r--   3 ann some group   512 2024-05-01 12:30 hdfs:///a b`.
std::optional<std::pair<std::string, FileInfo>> parse_entry(std::string_view line) {
  constexpr std::string_view kTime = " 0000-00-00 00:00 ";
  if (!line.starts_with('-') && !line.starts_with('d')) return std::nullopt;
  const auto found = std::ranges::search(line, kTime, [](char seen, char wanted) {
    return wanted == '0' ? seen >= '0' && seen <= '9' : seen == wanted;
  });
  if (found.empty()) return std::nullopt;
  const std::string_view before(line.begin(), found.begin());
  const std::optional<int64_t> size = parse_integer(before.substr(before.rfind(' ') + 1));
  if (!size) return std::nullopt;
  std::string_view path(found.end(), line.end());
  if (is_url(path)) path.remove_prefix(root_of(path).size());
  if (line[0] == 'd') return std::pair(std::string(path), FileInfo{FileInfo::Kind::kFolder});
  std::tm time{};
  strptime(std::string(found.begin(), found.end()).c_str(), " %Y-%m-%d %H:%M", &time);
  return std::pair(std::string(path),
                   FileInfo{FileInfo::Kind::kFile, *size, timegm(&time) * 1'000'000'000});
}

/// The client reads a local path as a URL.
std::string file_url(const std::string& path) {
  std::string text = "file://";
  for (const unsigned char c : canonical_path(path))
    text += c == '/' || std::isalnum(c) != 0 ? std::string(1, c) : fmt::format("%{:02X}", c);
  return text;
}

class HadoopClient final : public Client {
 public:
  HadoopClient(std::string root, HadoopAccount account)
      : root_(std::move(root)), account_(std::move(account)) {}

  Listing list(const std::string& path) override {
    std::optional<Listing> listing = look(path, url(path));
    if (!listing) return {};
    listing->entries.try_emplace(path, FileInfo{FileInfo::Kind::kFolder});
    return std::move(*listing);
  }

  Listing list_matches(const std::string& pattern) override {
    return look(pattern, root_ + escaped(pattern, "{}")).value_or(Listing());
  }

  bool can_seek() const override { return false; }

  void fetch(const std::vector<Piece>& pieces, ScratchFile& into) override {
    Call call{"read", pieces[0].path, {"-cat"}};
    int64_t wanted = 0;
    for (const Piece& piece : pieces) {
      call.arguments.push_back(url(piece.path));
      wanted += piece.size;
    }
    const bool is_whole = pieces.back().size == pieces.back().listed.size;
    int64_t received = 0;
    call.take = [&](std::string_view bytes) {
      into.append(bytes.substr(0, wanted - received));
      received += std::ssize(bytes);
      return is_whole ? received <= wanted : received < wanted;
    };
    require(call);
    if (received < wanted || (is_whole && received > wanted)) {
      fail<TransientError>(
          "cannot read {}{}: the client sent {} than the {} bytes listed. The transfer was cut, or "
          "the file has changed",
          root_, call.path, received < wanted ? "fewer" : "more", wanted);
    }
  }

  void make_folder(const std::string& path) override {
    require({"make the folder", path, {"-mkdir", "-p", url(path)}});
  }

  void put_file(const ScratchFile& file, const std::string& path) override {
    // Replacing a lease by `-put` would take it away for a moment.
    if (file.size() == 0 && base_name(path).starts_with(".scull-"))
      return require({"write", path, {"-touchz", url(path)}});
    Call call{"write", path, {"-put", "-f", "-", url(path)}};
    lseek(file.descriptor(), 0, SEEK_SET);
    call.descriptors[STDIN_FILENO] = file.descriptor();
    call.upload_bytes = file.size();
    require(call);
  }

  void put_folder(const FolderContents& files, const std::string& path) override {
    const std::string hidden =
        fmt::format("{}{}{:08x}", folder_of(path), kUploadPrefix, std::random_device()());
    const ScratchFolder links;  // To descriptors, since the files have no names.
    Call call{"write", path, {"-put", file_url(links.path()), url(hidden)}};
    for (const auto& [name, file] : files) {
      const int number = kFirstFileDescriptor + static_cast<int>(call.descriptors.size());
      std::filesystem::create_symlink(fmt::format("/dev/fd/{}", number),
                                      join_path(links.path(), name));
      call.descriptors[number] = file->descriptor();
      call.upload_bytes += file->size();
    }
    require(call);
    move(hidden, path);
  }

  void move(const std::string& from, const std::string& to) override {
    require({"move", from, {"-mv", url(from), url(to)}});
  }

  void remove(const std::string& path) override {
    require({"remove", path, {"-rm", "-r", "-f", "-skipTrash", url(path)}});
  }

 private:
  struct Call {
    std::string_view action;
    std::string path;
    std::vector<std::string> arguments;
    std::map<int, int> descriptors;
    int64_t upload_bytes = 0;
    /// Gets the standard output, and returns whether it wants more.
    std::function<bool(std::string_view)> take;
  };

  struct Outcome {
    Ending ending;
    std::string complaints;
  };

  std::string url(const std::string& path) const {
    return root_ + (path.empty() ? "/" : escaped(path));
  }

  /// Nothing if there is no such path.
  std::optional<Listing> look(const std::string& path, const std::string& argument) const {
    std::string output;
    Call call{"list", path, {"-ls", "-R", argument}};
    call.take = [&](std::string_view bytes) { return !output.append(bytes).empty(); };
    const Outcome outcome = run(call);
    Listing listing;
    for (const std::string_view line : split(output, '\n')) {
      const auto entry = parse_entry(line);
      // The client gives a file this ending until all of it is there.
      if (!entry || entry->first.ends_with("._COPYING_")) continue;
      if (entry->first.find(kUploadPrefix) == std::string::npos) {
        listing.entries.insert(*entry);
      } else if (folder_of(entry->first).find(kUploadPrefix) == std::string::npos) {
        listing.unfinished.push_back(entry->first);
      }
    }
    if (outcome.ending.is_success()) return listing;
    const auto says_absent = [](std::string_view line) {
      return line.starts_with("ls: ") && line.find("No such file or directory") != line.npos;
    };
    if (listing.entries.empty() &&
        std::ranges::any_of(split(outcome.complaints, '\n'), says_absent))
      return std::nullopt;
    reject(call, outcome);
  }

  void require(const Call& call) const {
    const Outcome outcome = run(call);
    if (!outcome.ending.is_success()) reject(call, outcome);
  }

  std::unique_ptr<Subprocess> start(const Call& call, const Descriptor& output,
                                    const ScratchFile& complaints) const {
    Subprocess::Options options;
    options.arguments = {find_program(account_.program), "fs"};
    options.environment["TZ"] = "UTC";  // For the times that it lists.
    options.descriptors = call.descriptors;
    options.descriptors[STDOUT_FILENO] = output.number();
    options.descriptors[STDERR_FILENO] = complaints.descriptor();
    // Anyone on the machine can read a command line, so the password goes in a nameless file.
    Descriptor account;
    if (!account_.ugi.empty()) {
      account = make_memory_file("scull-hadoop-account", account_xml(account_.ugi));
      options.descriptors[kAccountDescriptor] = account.number();
      options.arguments.emplace_back("-conf");
      options.arguments.push_back(fmt::format("/dev/fd/{}", kAccountDescriptor));
      options.environment["HADOOP_USER_NAME"] = account_.ugi.substr(0, account_.ugi.find(','));
    }
    if (!account_.file_system.empty()) {
      options.arguments.emplace_back("-D");
      options.arguments.push_back("fs.default.name=" + account_.file_system);
    }
    std::ranges::copy(call.arguments, std::back_inserter(options.arguments));
    try {
      return std::make_unique<Subprocess>(options);
    } catch (const InputError& error) {
      fail(
          "{}{} needs Hadoop's client: {}. Put `hadoop` on the PATH, or set HADOOP_HOME or "
          "runner.fs_client.hadoop_bin",
          root_, call.path, error.what());
    }
  }

  Outcome run(const Call& call) const {
    constexpr int64_t kMostComplaintBytes = 1 << 20;
    const double seconds =
        patience_ + std::floor(static_cast<double>(call.upload_bytes) / kSlowestBytesPerSecond);
    const ScratchFile complaints;
    auto [ours, theirs] = make_pipe();
    const std::unique_ptr<Subprocess> process = start(call, theirs, complaints);
    theirs.close();

    std::string buffer(1 << 16, '\0');
    std::optional<size_t> count;
    while ((count = ours.read_some(buffer, seconds)).value_or(0) > 0) {
      if (call.take && !call.take({buffer.data(), count.value_or(0)})) return {};
    }
    const std::optional<Ending> ending = process->wait(count ? seconds : 0);
    if (!ending) {
      fail<TransientError>("cannot {} {}{}: Hadoop's client has not answered for {} s", call.action,
                           root_, call.path, seconds);
    }
    buffer.resize(kMostComplaintBytes);
    buffer.resize(complaints.read(0, buffer));
    return {*ending, std::move(buffer)};
  }

  /// The client's last words, without a trace of its stack or the password.
  std::string last_words(std::string complaints) const {
    constexpr size_t kMostLines = 3;
    constexpr size_t kLongestLine = 500;
    const std::string_view password = trim(account_.ugi).substr(trim(account_.ugi).find(',') + 1);
    for (size_t at = 0;
         !password.empty() && (at = complaints.find(password, at)) != std::string::npos; at += 3) {
      complaints.replace(at, password.size(), "***");
    }
    std::vector<std::string> lines;
    for (const std::string_view line : split(complaints, '\n')) {
      // What follows says how to use the shell.
      if (line.starts_with("Usage: ") && !lines.empty()) break;
      if (trim(line).empty() || line.starts_with('\t') || line.starts_with("SLF4J")) continue;
      std::string& shown = lines.emplace_back(trim(line).substr(0, kLongestLine));
      std::ranges::replace_if(shown, [](unsigned char c) { return c < ' '; }, ' ');
    }
    lines.erase(lines.begin(), lines.end() - static_cast<int>(std::min(lines.size(), kMostLines)));
    return lines.empty() ? "" : ": " + join(lines, "; ");
  }

  [[noreturn]] void reject(const Call& call, const Outcome& outcome) const {
    const bool cannot_run = outcome.ending.status == 126 || outcome.ending.status == 127;
    const std::string words = last_words(outcome.complaints);
    const std::string message = fmt::format("cannot {} {}{}: Hadoop's client {}{}", call.action,
                                            root_, call.path, outcome.ending.describe(), words);
    const bool is_refused = cannot_run || std::ranges::any_of(kRefusals, [&](auto text) {
                              return words.find(text) != words.npos;
                            });
    if (!is_refused) throw TransientError(message);
    fail("{}. Check the path, the client, runner.fs_name and runner.fs_ugi", message);
  }

  std::string root_;
  HadoopAccount account_;
  double patience_ = patience_seconds();
};

}  // namespace

std::unique_ptr<Client> make_hadoop_client(const std::string& root, const HadoopAccount& account) {
  return std::make_unique<HadoopClient>(root, account);
}

}  // namespace scull::remote
