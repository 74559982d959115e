#include "scull/process/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "scull/base/error.h"
#include "scull/base/interruption.h"
#include "scull/base/stopwatch.h"

namespace scull {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail<Error>("cannot {}: {}", action, std::generic_category().message(errno));
}

bool becomes_ready(int descriptor, short events, double seconds) {
  constexpr double kLookSeconds = 0.2;
  const Stopwatch stopwatch;
  do {
    pollfd wanted{descriptor, events, 0};
    const double left = std::clamp(seconds - stopwatch.seconds(), 0.0, kLookSeconds);
    const int count = poll(&wanted, 1, static_cast<int>(1e3 * left) + (left > 0 ? 1 : 0));
    if (count > 0) return true;
    if (count < 0 && errno != EINTR) fail_with_errno("wait for another process");
    check_interruption();
  } while (stopwatch.seconds() < seconds);
  return false;
}

/// While it lives, writing to a closed pipe fails instead of ending the process.
class SigpipeBlock {
 public:
  SigpipeBlock() {
    sigemptyset(&blocked_);
    sigaddset(&blocked_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &blocked_, &before_);
  }
  ~SigpipeBlock() {
    const timespec no_wait{};
    sigtimedwait(&blocked_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }
  SigpipeBlock(const SigpipeBlock&) = delete;
  SigpipeBlock& operator=(const SigpipeBlock&) = delete;

 private:
  sigset_t blocked_{};
  sigset_t before_{};
};

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) fail_with_errno("open a channel to another process");
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  close();
  number_ = std::exchange(other.number_, -1);
  return *this;
}

void Descriptor::close() {
  if (number_ >= 0) ::close(std::exchange(number_, -1));
}

bool Descriptor::becomes_readable(double seconds) const {
  return becomes_ready(number_, POLLIN, seconds);
}

std::optional<size_t> Descriptor::read_some(std::span<char> buffer, double seconds) const {
  while (becomes_ready(number_, POLLIN, seconds)) {
    const ssize_t count = read(number_, buffer.data(), buffer.size());
    if (count >= 0) return count;
    if (errno == ECONNRESET) return 0;
    if (errno != EINTR && errno != EAGAIN) fail_with_errno("read from another process");
  }
  return std::nullopt;
}

Descriptor::Written Descriptor::write_all(std::string_view bytes, double seconds) const {
  const SigpipeBlock block;
  fcntl(number_, F_SETFL, fcntl(number_, F_GETFL) | O_NONBLOCK);
  while (!bytes.empty()) {
    const ssize_t count = write(number_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return Written::kClosed;
    } else if (errno != EINTR && errno != EAGAIN) {
      fail_with_errno("write to another process");
    } else if (!becomes_ready(number_, POLLOUT, seconds)) {
      return Written::kTimedOut;
    }
  }
  return Written::kAll;
}

Descriptor make_memory_file(const char* label, std::string_view bytes) {
  Descriptor file(memfd_create(label, MFD_CLOEXEC));
  file.write_all(bytes, 0);
  return file;
}

std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_with_errno("make a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_with_errno("make a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace scull
