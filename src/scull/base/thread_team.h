#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "scull/base/buffer.h"

namespace scull {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// One of `count` parts of some work. Which items it holds depends on nothing else, so that runs
/// repeat bit for bit.
struct Share {
  int index = 0;
  int count = 1;

  /// This part of `items`, cut at multiples of `unit`. It may be empty.
  Range of(int64_t items, int64_t unit = 1) const {
    if (count == 1) return {0, items};
    const int64_t units = ceil_div(items, unit);
    return {std::min(items, units * index / count * unit),
            std::min(items, units * (index + 1) / count * unit)};
  }
};

/// A fixed group of threads that run one task at a time together. The caller is member 0, and only
/// one caller may use a team at a time. A waiting member spins briefly and then sleeps, so a team
/// stays usable on a busy machine.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size);
  ~ThreadTeam();
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;

  int size() const { return size_; }

  /// Calls `task(Share)` once on each member, with subnormal numbers flushed to zero, and returns
  /// when all are done. If any throws, the lowest member's exception is rethrown. Allocates
  /// nothing.
  template <typename Task>
  void run(const Task& task) {
    dispatch([](const void* erased, Share share) { (*static_cast<const Task*>(erased))(share); },
             &task);
  }

 private:
  using Invoke = void (*)(const void*, Share);

  void dispatch(Invoke invoke, const void* task);
  void run_member(int member);
  void serve(int member);
  void stop();

  int size_;
  Invoke invoke_ = nullptr;  // Null tells the workers to end.
  const void* task_ = nullptr;
  std::vector<std::exception_ptr> errors_;
  std::vector<std::thread> workers_;
  alignas(kCacheLine) std::atomic<uint32_t> started_{0};   // Tasks handed out so far.
  alignas(kCacheLine) std::atomic<uint32_t> working_{0};   // Workers still in the current task.
  alignas(kCacheLine) std::atomic<uint32_t> finished_{0};  // Tasks that every worker has left.
};

}  // namespace scull
