#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "scull/base/interruption.h"
#include "scull/dist/caller.h"

namespace scull::dist {

/// A process's end of its heartbeat. Safe to share between threads.
class Membership {
 public:
  /// Returns once the hub has admitted this process. Setting `stop` asks the chief to save and
  /// stop, and it is set when another process asks. If the job fails, the calling thread is
  /// interrupted, and the process is ended if it does not end by itself.
  Membership(Connections& connections, std::atomic<bool>& stop);
  ~Membership();
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  /// For calls in that generation, or in none. They throw the verdict once there is one, and
  /// `Rewound` once the generation is over.
  Caller caller(Lane lane, uint64_t generation = 0);

  /// The chief's: waits until all are here, and returns a new generation.
  uint64_t begin();
  /// Has the heartbeat find out when that generation is over.
  void enter(uint64_t generation);
  void give_up(uint64_t generation);

  /// Proposes how the job ends, and returns how it does.
  wire::Verdict leave(const wire::Verdict& proposal);
  wire::Verdict await_verdict();

 private:
  void check(uint64_t generation);
  void keep_beating();
  wire::Request heartbeat() const;
  void beat(Caller& caller);
  void say_farewell();
  wire::Verdict settle(const wire::Verdict& verdict);
  void end_thread();

  Connections& connections_;
  std::atomic<bool>& stop_;
  std::shared_ptr<Interruption> interruption_ = std::make_shared<Interruption>();
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_admitted_ = false;
  bool knows_of_stop_ = false;
  bool is_ending_ = false;
  uint64_t generation_ = 0;
  std::optional<wire::Verdict> verdict_;
  std::thread thread_;
};

}  // namespace scull::dist
