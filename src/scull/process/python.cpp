#include "scull/process/python.h"

#include <array>
#include <mutex>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/json_text.h"
#include "scull/base/stopwatch.h"
#include "scull/process/python_archive.h"

namespace scull {
namespace {

// python/scull/_workers/channel.py is the other end of all this.
constexpr int kChannelDescriptor = 3;
constexpr int kSourceDescriptor = 4;

/// Comes before each message's JSON and bytes.
using Sizes = std::array<uint64_t, 2>;

std::mutex interpreter_mutex;
std::optional<std::string> package_interpreter;

}  // namespace

std::string python_interpreter() {
  const std::scoped_lock lock(interpreter_mutex);
  return environment_value("SCULL_PYTHON", package_interpreter.value_or("python3"));
}

void set_package_interpreter(const std::string& path) {
  const std::scoped_lock lock(interpreter_mutex);
  package_interpreter = path;
}

std::string share_python_source(Subprocess::Options& options) {
  static const Descriptor kSource = make_memory_file("scull-python", python_archive());
  options.descriptors[kSourceDescriptor] = kSource.number();
  return fmt::format("/proc/self/fd/{}", kSourceDescriptor);
}

PythonWorker::PythonWorker(const std::string& module, std::string name, Subprocess::Options options)
    : name_(std::move(name)) {
  auto [ours, theirs] = make_socket_pair();
  socket_ = std::move(ours);
  options.descriptors[kChannelDescriptor] = theirs.number();
  // The source takes the place of the working directory, whose files must not pass for modules.
  const std::string source = share_python_source(options);
  constexpr const char* kStart =
      "import sys; sys.path[:sys.path[0] == ''] = sys.argv[1:2]; "
      "from scull._workers.channel import main; main(sys.argv[2])";
  options.arguments = {python_interpreter(), "-c", kStart, source, module};
  try {
    process_ = std::make_unique<Subprocess>(options);
  } catch (const InputError& error) {
    fail("{} needs Python: {}. Install Python 3, or name an interpreter in SCULL_PYTHON", name_,
         error.what());
  }
}

void PythonWorker::send(const nlohmann::json& body, std::string_view bytes, double seconds) {
  // Text that may not be UTF-8, such as a file's name, survives only among the bytes.
  const std::string text = json_text(body);
  const Sizes sizes{text.size(), bytes.size()};
  const std::string head =
      std::string(reinterpret_cast<const char*>(sizes.data()), sizeof sizes) + text;
  for (const std::string_view part : {std::string_view(head), bytes}) {
    const Descriptor::Written written = socket_.write_all(part, seconds);
    if (written == Descriptor::Written::kTimedOut)
      fail("{} has taken no message for {} s", name_, seconds);
    // Its last words say why it has gone.
    while (written == Descriptor::Written::kClosed) receive(seconds);
  }
}

Message PythonWorker::receive(double seconds) {
  constexpr uint64_t kMostBytes = uint64_t{1} << 34;
  Sizes sizes{};
  read({reinterpret_cast<char*>(sizes.data()), sizeof sizes}, seconds);
  if (sizes[0] > kMostBytes || sizes[1] > kMostBytes) fail("{} wrote into Scull's channel", name_);
  std::string text(sizes[0], '\0');
  read(text, seconds);
  Message message;
  message.body = nlohmann::json::parse(text, nullptr, false);
  if (!message.body.is_object()) fail("{} wrote into Scull's channel", name_);
  message.bytes.resize(sizes[1]);
  read(message.bytes, seconds);
  if (!message.body.contains("error")) return message;
  const std::string error = fmt::format("{}: {}", name_, message.body["error"].get<std::string>());
  if (message.body.value("is_transient", false)) throw TransientError(error);
  throw InputError(error);
}

void PythonWorker::read(std::span<char> buffer, double seconds) {
  // A child of the process may keep the socket open after the process has ended.
  constexpr double kLookSeconds = 0.5;
  for (Stopwatch silence; !buffer.empty();) {
    const bool had_ended = process_->wait(0).has_value();
    const std::optional<size_t> count =
        socket_.read_some(buffer, had_ended ? 0 : std::min(seconds, kLookSeconds));
    if (count == 0 || (!count && had_ended)) fail_for_ending();
    if (count) {
      buffer = buffer.subspan(*count);
      silence.restart();
    } else if (silence.seconds() >= seconds) {
      fail("{} has not answered for {} s", name_, seconds);
    }
  }
}

void PythonWorker::fail_for_ending() {
  const std::optional<Ending> ending = process_->wait(5);
  fail("{} {} before its work was done", name_, ending ? ending->describe() : "closed its channel");
}

}  // namespace scull
