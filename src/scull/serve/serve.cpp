#include "scull/serve/serve.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "scull/base/host.h"
#include "scull/base/log.h"
#include "scull/dist/address.h"
#include "scull/remote/any_file_system.h"
#include "scull/serve/door.h"
#include "scull/serve/front.h"
#include "scull/serve/protocol/http_reply.h"

namespace scull::serve {
namespace {

/// Threads inherit it. While no thread lets them through, they wait for `await_stop_signal`.
sigset_t hold_stop_signals(bool holds) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
  return signals;
}

void await_stop_signal() {
  const sigset_t signals = hold_stop_signals(true);
  int number = 0;
  sigwait(&signals, &number);
}

void make_room_for_connections(Limits& limits) {
  constexpr int64_t kOtherFiles = 384;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const int64_t room =
      (static_cast<int64_t>(std::min<rlim_t>(files.rlim_max, INT32_MAX)) - kOtherFiles) / 2;
  if (limits.connections <= room) return;
  limits.connections = std::max<int64_t>(room, 1);
  log::warn("the limit on open files leaves room for {} connections on each port",
            limits.connections);
}

/// Looks for new versions, and frees old ones, on a thread that gives way to those that answer.
class Watcher {
 public:
  Watcher(Repository& repository, double poll_seconds)
      : thread_([&repository, poll_seconds](const std::stop_token& stop) {
          constexpr int kNiceness = 10;
          setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + kNiceness);
          watch(repository, poll_seconds, stop);
        }) {}

  /// A version that is being loaded is still finished.
  void stop() { thread_.request_stop(); }

 private:
  static void watch(Repository& repository, double poll_seconds, const std::stop_token& stop) {
    for (Stopwatch since_look; !stop.stop_requested();) {
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(poll_seconds, 0.1)));
      for (WatchedModel& model : repository.models()) {
        if (model.release_retired()) malloc_trim(0);
      }
      if (since_look.seconds() < poll_seconds) continue;
      forget_remote_files();
      for (WatchedModel& model : repository.models()) model.look();
      since_look.restart();
    }
  }

  std::jthread thread_;
};

/// The parts that have threads, which end in the right order.
class Server {
 public:
  Server(const Repository& repository, const ServeOptions& options)
      : http_door_(options.host, options.http_port, "--http-port"),
        grpc_door_(options.host, options.grpc_port, "--grpc-port"),
        service_(repository, options),
        http_(make_http_front(service_, options.network_threads())),
        grpc_(make_grpc_front(service_, options.network_threads())) {
    open(http_door_, *http_);
    open(grpc_door_, *grpc_);
  }

  ~Server() {
    http_door_.close();
    grpc_door_.close();
    service_.stop();
  }

  Listening listening() const {
    return {http_door_.address(), grpc_door_.address(), service_.repository().names()};
  }

  void drain() {
    // A request may take that long to arrive, and its answer to leave.
    const auto deadline =
        std::chrono::system_clock::now() +
        std::chrono::milliseconds(static_cast<int64_t>(2000 * service_.limits().seconds));
    service_.begin_draining();
    http_door_.close();
    grpc_door_.close();
    grpc_->drain(deadline);
    http_->drain(deadline);
  }

 private:
  void open(Door& door, Front& front) {
    const int64_t most = service_.limits().connections;
    // gRPC's clients take this for UNAVAILABLE. After a GOAWAY they would try again without end.
    const auto refuse = [this, most] {
      service_.count(Status::kUnavailable);
      const Refusal refusal(
          Status::kUnavailable,
          fmt::format("the port has its limit of {} connections. Try again", most));
      return http_reply(refusal).bytes(/*keeps_alive=*/false);
    };
    door.open(most, {[&front](int socket) { front.admit(socket); }, refuse});
  }

  Door http_door_;
  Door grpc_door_;
  Service service_;
  std::unique_ptr<Front> http_;
  std::unique_ptr<Front> grpc_;
};

}  // namespace

void serve(ServeOptions options, const std::function<void(const Listening&)>& announce) {
  // glibc would raise this as large blocks are freed, and then keep old versions' memory.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  // One request that meets a fault of ours must not end those of others.
  throw_on_broken_invariants();
  make_room_for_connections(options.limits);
  Repository repository(any_file_system(), options);
  hold_stop_signals(true);
  Server server(repository, options);
  const Listening listening = server.listening();
  if (options.token.empty() && !dist::is_loopback(listening.http)) {
    log::warn("other machines can reach {}, and it has no token. See --token-file", options.host);
  }
  hold_stop_signals(false);  // There is nothing to drain yet.
  for (WatchedModel& model : repository.models()) model.start();
  hold_stop_signals(true);
  Watcher watcher(repository, options.poll_seconds);
  announce(listening);
  await_stop_signal();
  hold_stop_signals(false);  // A second one kills.
  log::info("stopping, once the requests in hand are answered");
  watcher.stop();
  server.drain();
}

}  // namespace scull::serve
