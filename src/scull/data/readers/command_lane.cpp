// Runs a `pipe_command` once per file, with the file on its standard input.

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/stopwatch.h"
#include "scull/data/readers/lane.h"
#include "scull/data/readers/wire_format.h"
#include "scull/process/python.h"

namespace scull {
namespace {

constexpr size_t kBytesAtOnce = 64 << 10;

/// With `pipefail`, a stage that fails cannot hide behind a later one.
std::vector<std::string> shell_for(const std::string& command) {
  return {access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh", "-o", "pipefail", "-c",
          command};
}

/// The shell reports a signal that ended one of its programs as a status.
Ending unwrapped(Ending ending) {
  constexpr int kSignalled = 128;
  const int signal = ending.status - kSignalled;
  return signal > 0 && signal < NSIG ? Ending{.signal = signal} : ending;
}

void make_nonblocking(const Descriptor& descriptor) {
  fcntl(descriptor.number(), F_SETFL, fcntl(descriptor.number(), F_GETFL) | O_NONBLOCK);
}

/// The command at work on one file. It is fed only while it is being read from.
class CommandRun {
 public:
  CommandRun(const LaneSetup& setup, const Portion& portion)
      : setup_(setup),
        path_(setup.options.files[portion.file].path),
        file_(setup.file_system, path_) {
    // See python/scull/_workers/stand_ins/data_generator.py.
    constexpr int kMarksDescriptor = 6;
    Descriptor their_output;
    Descriptor their_marks;
    std::tie(their_input_, input_) = make_pipe();
    std::tie(output_, their_output) = make_pipe();
    std::tie(marks_, their_marks) = make_pipe();
    make_nonblocking(input_);
    for (const Descriptor* pipe : {&input_, &output_}) {
      // Pipes of the least size keep it from working ahead.
      fcntl(pipe->number(), F_SETPIPE_SZ, setup.works_ahead ? 256 << 10 : 1);
    }
    struct stat marks{};
    fstat(marks_.number(), &marks);

    Descriptor config;
    Subprocess::Options options = setup.process_options(config);
    options.arguments = shell_for(setup.reader().command);
    options.descriptors.insert({{STDIN_FILENO, their_input_.number()},
                                {STDOUT_FILENO, their_output.number()},
                                {kMarksDescriptor, their_marks.number()}});
    std::string python_path = share_python_source(options) + "/scull/_workers/startup";
    if (const std::string given = environment_value("PYTHONPATH"); !given.empty()) {
      python_path += ':' + given;
    }
    options.environment.insert({{"PYTHONPATH", python_path},
                                {"SCULL_READER_SEED", std::to_string(setup.seed_of(portion))},
                                {"SCULL_READER_MARKS", std::to_string(marks.st_ino)}});
    process_ = std::make_unique<Subprocess>(options);
  }

  int64_t file_position() const { return file_.file_position(); }

  /// Returns false after the last samples, once the command has ended well.
  bool read(SampleSink& sink) {
    constexpr double kMostSeconds = 0.1;
    constexpr size_t kLongestLine = 64 << 20;
    const Stopwatch reading;
    bool is_open = true;
    size_t whole = 0;  // The bytes of whole lines.
    while (is_open && whole < kBytesAtOnce && (whole == 0 || reading.seconds() < kMostSeconds)) {
      const size_t before = text_.size();
      is_open = exchange();
      const size_t newline = std::string_view(text_).substr(before).rfind('\n');
      if (newline != std::string_view::npos) whole = before + newline + 1;
      if (text_.size() - whole > kLongestLine) {
        fail_with(fmt::format("printed a line of more than {} bytes", kLongestLine));
      }
    }
    if (!is_open) check_ending(/*is_mid_line=*/whole < text_.size());
    parser_.parse(std::string_view(text_).substr(0, whole), sink);
    text_.erase(0, whole);
    return is_open;
  }

 private:
  [[noreturn]] void fail_with(const std::string& what) const {
    fail("{}: {} {}", path_, setup_.reader().name, what);
  }

  /// Waits until some input is taken or some output comes. Returns false at the output's end.
  bool exchange() {
    const Stopwatch silence;
    std::array<pollfd, 2> ends{{{output_.number(), POLLIN, 0}, {input_.number(), POLLOUT, 0}}};
    while (poll(ends.data(), ends.size(), static_cast<int>(1e3 * LaneSetup::kLookSeconds)) <= 0) {
      // What it has started may keep the pipe open.
      if (const auto ending = process_->wait(0); ending && !ending->is_success()) return false;
      check_patience(silence);
    }
    setup_.check_not_cancelled();
    if (ends[1].revents != 0) feed();
    if (ends[0].revents == 0) return true;
    const std::optional<size_t> count = output_.read_some(buffer_, 0);
    text_.append(buffer_.data(), count.value_or(0));
    return count != 0;
  }

  void check_patience(const Stopwatch& silence) const {
    setup_.check_not_cancelled();
    if (silence.seconds() >= setup_.options.reader.loader.timeout_seconds) {
      fail_with(setup_.report_hang(*process_));
    }
  }

  /// Scull holds the pipe's other end too, so a write never raises SIGPIPE.
  void feed() {
    if (fed_ == unfed_.size() && !fetch()) return input_.close();
    const ssize_t count = write(input_.number(), unfed_.data() + fed_, unfed_.size() - fed_);
    fed_ += std::max<ssize_t>(count, 0);
  }

  /// Returns false at the file's end. Text gets a missing last newline, so that `cat` ends its
  /// line.
  bool fetch() {
    fed_ = 0;
    unfed_.resize(kBytesAtOnce);
    unfed_.resize(file_.read(unfed_));
    if (unfed_.empty() && !file_.damage().empty()) fail("{}: {}", path_, file_.damage());
    if (unfed_.empty() && lacks_newline_ && !is_binary_) unfed_.push_back('\n');
    is_binary_ = is_binary_ || unfed_.find('\0') != std::string::npos;
    lacks_newline_ = !unfed_.empty() && unfed_.back() != '\n';
    return !unfed_.empty();
  }

  bool has_input_left() {
    int waiting = 0;
    ioctl(their_input_.number(), FIONREAD, &waiting);
    return waiting > 0 || fed_ < unfed_.size() || (input_.number() >= 0 && fetch());
  }

  bool has_unfinished_generator() {
    const std::string_view marks(buffer_.data(), marks_.read_some(buffer_, 0).value_or(0));
    return std::ranges::count(marks, '(') > std::ranges::count(marks, ')');
  }

  void check_ending(bool is_mid_line) {
    // It may go on reading after it has closed its output.
    std::optional<Ending> ending;
    for (Stopwatch silence; !(ending = process_->wait(LaneSetup::kLookSeconds));) {
      check_patience(silence);
      if (input_.number() >= 0) feed();
    }
    if (!ending->is_success()) {
      fail_with(unwrapped(*ending).describe() + (is_mid_line ? ", in the middle of a line" : ""));
    }
    if (is_mid_line) fail_with("exited in the middle of a line. Each sample must end in a newline");
    if (has_unfinished_generator()) fail_with("exited before its data generator was done");
    if (has_input_left()) {
      fail_with(
          "exited before it had read all of the file. It must read to the end, even if it leaves "
          "lines out");
    }
  }

  const LaneSetup& setup_;
  const std::string& path_;
  ByteStream file_;
  std::string unfed_;  // From `fed_` on.
  size_t fed_ = 0;
  bool lacks_newline_ = false;
  bool is_binary_ = false;

  Descriptor input_;
  Descriptor their_input_;  // Kept, to see afterwards whether anything was left unread.
  Descriptor output_;
  Descriptor marks_;
  std::unique_ptr<Subprocess> process_;

  std::vector<char> buffer_ = std::vector<char>(kBytesAtOnce);
  std::string text_;
  WireParser parser_;
};

class CommandLane final : public Lane {
 public:
  explicit CommandLane(const LaneSetup& setup) : setup_(setup) {}

  void start(Portion portion) override {
    earlier_bytes_ = portion.disk_bytes.begin;
    run_ = std::make_unique<CommandRun>(setup_, portion);
  }

  Reach read(SampleSink& sink) override {
    const bool is_last = !run_->read(sink);
    return {is_last, earlier_bytes_ + run_->file_position()};
  }

 private:
  const LaneSetup& setup_;
  int64_t earlier_bytes_ = 0;
  std::unique_ptr<CommandRun> run_;
};

}  // namespace

std::unique_ptr<Lane> make_command_lane(const LaneSetup& setup) {
  return std::make_unique<CommandLane>(setup);
}

}  // namespace scull
