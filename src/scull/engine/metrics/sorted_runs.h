#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <vector>

#include "scull/base/buffer.h"
#include "scull/base/thread_team.h"

namespace scull {

/// A nameless file in the temporary folder, made on first use. Failures are `TransientError`s.
class SpillFile {
 public:
  void append(std::span<const std::byte> bytes);
  void read(int64_t offset, std::span<std::byte> bytes);

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

/// Sorts any number of plain records by `<` in bounded memory. Past the bound, sorted runs go to a
/// temporary file and are merged when read. Add them all, call `sort` once, and then take them.
template <typename Record>
class SortedRuns {
 public:
  explicit SortedRuns(int64_t in_memory) : in_memory_(in_memory) {}

  void add(const Record& record) {
    if (std::ssize(pending_) == in_memory_) spill();
    if (pending_.empty()) pending_.reserve(in_memory_);
    pending_.push_back(record);
  }

  void sort() {
    if (runs_.empty()) {
      std::sort(pending_.begin(), pending_.end());
      runs_.push_back({.records = std::move(pending_)});
    } else {
      spill();
      pending_ = std::vector<Record>();
    }
    for (Run& run : runs_) {
      if (!run.records.empty() || refill(run)) heap_.push_back(&run);
    }
    std::ranges::make_heap(heap_, comes_later);
  }

  bool empty() const { return heap_.empty(); }
  const Record& least() const { return heap_.front()->head(); }

  Record take() {
    std::ranges::pop_heap(heap_, comes_later);
    Run& run = *heap_.back();
    const Record record = run.head();
    if (++run.next < run.records.size() || refill(run)) {
      std::ranges::push_heap(heap_, comes_later);
    } else {
      heap_.pop_back();
    }
    return record;
  }

 private:
  struct Run {
    Range unread;  // In records, within the file.
    std::vector<Record> records;
    size_t next = 0;

    const Record& head() const { return records[next]; }
  };

  static bool comes_later(const Run* a, const Run* b) { return b->head() < a->head(); }

  void spill() {
    std::sort(pending_.begin(), pending_.end());
    file_.append(std::as_bytes(std::span(pending_)));
    const int64_t begin = runs_.empty() ? 0 : runs_.back().unread.end;
    runs_.push_back({.unread = {begin, begin + std::ssize(pending_)}});
    pending_.clear();
  }

  bool refill(Run& run) {
    if (run.unread.size() == 0) return false;
    run.records.resize(std::min(ceil_div(in_memory_, 4 * std::ssize(runs_)), run.unread.size()));
    file_.read(run.unread.begin * int64_t{sizeof(Record)},
               std::as_writable_bytes(std::span(run.records)));
    run.unread.begin += std::ssize(run.records);
    run.next = 0;
    return true;
  }

  int64_t in_memory_;
  std::vector<Record> pending_;
  SpillFile file_;
  std::vector<Run> runs_;
  std::vector<Run*> heap_;
};

}  // namespace scull
