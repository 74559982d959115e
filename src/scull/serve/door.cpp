#include "scull/serve/door.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/dist/address.h"

namespace scull::serve {
namespace {

constexpr uint32_t kPatienceMilliseconds = 2000;
constexpr double kTickSeconds = 0.05;

/// 0 if nothing is open under that number.
ino_t inode_of(int number) {
  struct stat status{};
  return fstat(number, &status) == 0 ? status.st_ino : 0;
}

void enable(int socket, int level, int option) {
  const int yes = 1;
  setsockopt(socket, level, option, &yes, sizeof yes);
}

}  // namespace

Door::Door(const std::string& host, int port, std::string_view flag) {
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    fail("--host {}: {}", quote(host), gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> first(found, freeaddrinfo);
  listener_ = Descriptor(socket(first->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  enable(listener_.number(), SOL_SOCKET, SO_REUSEADDR);
  // The port is at the same place in an address of IPv4.
  sockaddr_in6 bound{};
  socklen_t size = sizeof bound;
  if (bind(listener_.number(), first->ai_addr, first->ai_addrlen) != 0 ||
      listen(listener_.number(), SOMAXCONN) != 0 ||
      getsockname(listener_.number(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    const int error = errno;
    const std::string message =
        fmt::format("cannot listen on port {} of {}: {}. See --host and {}", port, host,
                    std::generic_category().message(error), flag);
    if (error == EADDRINUSE) throw TransientError(message);
    throw InputError(message);
  }
  address_ = dist::address_of(host, ntohs(bound.sin6_port));
}

void Door::open(int64_t most_connections, Handlers handlers) {
  thread_ = std::thread([this, most_connections, given = std::move(handlers)] {
    keep_accepting(most_connections, given);
  });
}

void Door::close() {
  is_closing_ = true;
  if (thread_.joinable()) thread_.join();
  listener_.close();
}

void Door::keep_accepting(int64_t most_connections, const Handlers& handlers) {
  for (int64_t left_once_closing = SOMAXCONN; left_once_closing > 0;) {
    while (!turned_away_.empty() && turned_away_.front().second.seconds() > 1) {
      turned_away_.pop_front();
    }
    if (is_closing_) --left_once_closing;
    const int socket = accept4(listener_.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
      if (is_closing_) return;
      // Out of descriptors or memory, the listener stays readable.
      errno == EAGAIN ? void(listener_.becomes_readable(kTickSeconds))
                      : std::this_thread::sleep_for(std::chrono::milliseconds(5));
    } else if (has_room(most_connections)) {
      enable(socket, IPPROTO_TCP, TCP_NODELAY);
      guests_.push_back({socket, inode_of(socket)});
      handlers.admit(socket);
    } else {
      turn_away(socket, handlers.refuse());
    }
  }
}

bool Door::has_room(int64_t most_connections) {
  if (std::ssize(guests_) < most_connections) return true;
  std::erase_if(guests_, [](const Guest& guest) { return inode_of(guest.number) != guest.inode; });
  if (std::ssize(guests_) < most_connections) return true;
  auto stalest = guests_.end();
  uint32_t longest = kPatienceMilliseconds;
  for (auto guest = guests_.begin(); guest != guests_.end(); ++guest) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(guest->number, IPPROTO_TCP, TCP_INFO, &info, &size);
    if (info.tcpi_last_data_sent <= longest) continue;
    longest = info.tcpi_last_data_sent;
    stalest = guest;
  }
  if (stalest == guests_.end()) return false;
  // A copy cannot turn into another socket between the check and the use.
  if (const int copy = fcntl(stalest->number, F_DUPFD_CLOEXEC, 0); copy >= 0) {
    if (inode_of(copy) == stalest->inode) shutdown(copy, SHUT_RDWR);
    ::close(copy);
  }
  guests_.erase(stalest);
  return true;
}

/// Closing it at once would reset it when its request arrives, and the client would lose the words.
void Door::turn_away(int socket, std::string_view words) {
  constexpr size_t kMostLingering = 128;
  send(socket, words.data(), words.size(), MSG_NOSIGNAL);
  shutdown(socket, SHUT_WR);
  if (turned_away_.size() == kMostLingering) turned_away_.pop_front();
  turned_away_.emplace_back(Descriptor(socket), Stopwatch());
}

}  // namespace scull::serve
