#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "scull/base/buffer.h"

namespace scull {

/// Of two keys, the one with the lower rank is evicted first: by occurrences per idle step, and
/// then by the key itself.
using KeyRank = std::pair<double, uint64_t>;

inline KeyRank rank_of(uint64_t key, int64_t count, int64_t age) {
  return {static_cast<double>(count) / static_cast<double>(age + 1), key};
}

/// Any 64-bit keys, numbered from 1 without gaps, each with a count and an age. Numbers depend on
/// the set's history. Nothing else that it does or tells depends on them.
class KeySet {
 public:
  /// Told of each key whose number changes because an erased key left a gap. May be empty.
  using Renumber = std::function<void(int64_t from, int64_t to)>;

  /// At full capacity: the record, two slots, and room to order the keys and to choose evictions.
  static constexpr int64_t kBytesPerKey = 16 + 2 * 8 + 4 + 2;
  static constexpr int64_t kMostKeys = INT32_MAX;
  /// Counts stop here, and ages start again.
  static constexpr int64_t kLargestCount = UINT32_MAX;

  KeySet() { reserve(1); }

  int64_t size() const { return size_; }
  int64_t capacity() const { return capacity_; }
  /// The memory in use.
  int64_t bytes() const;
  void reserve(int64_t capacity);
  void clear();

  /// The key's number, or 0.
  int64_t find(uint64_t key) const;
  /// The same for many keys, with their trips to memory overlapped.
  void find(std::span<const uint64_t> keys, uint64_t* numbers) const;

  /// Gives a new key the next number and the age 0. There must be capacity for it.
  void insert(uint64_t key, int64_t count);
  /// Brings the slot for a coming `find` or `insert` into the cache.
  void prefetch(uint64_t key) const;
  /// The key with the last number takes this one.
  void erase(int64_t number, const Renumber& renumber = {});
  /// Erases the keys of at least this age.
  void erase_idle(int64_t age, const Renumber& renumber);
  /// Erases the `count` keys of lowest rank, but none of age 0. It makes room, once, for any count
  /// up to `most_count`.
  void erase_lowest(int64_t count, int64_t most_count, const Renumber& renumber);

  /// Adds 1 to every age.
  void tick() { ++clock_; }
  /// Adds to a key's count and sets its age to 0. Threads may do so for different keys at once.
  void touch(int64_t number, int64_t occurrences) {
    set_count(number, count(number) + occurrences);
    record(number).last_tick = clock_;
  }

  uint64_t key(int64_t number) const { return record(number).key; }
  int64_t count(int64_t number) const { return record(number).count; }
  int64_t age(int64_t number) const { return clock_ - record(number).last_tick; }
  void set_count(int64_t number, int64_t count) {
    record(number).count = static_cast<uint32_t>(std::min(count, kLargestCount));
  }
  void set_age(int64_t number, int64_t age) {
    record(number).last_tick = clock_ - static_cast<uint32_t>(age);
  }

  /// The number of the key at this position in ascending order, counted from 0. The first call
  /// after a change sorts, and must not overlap with another.
  int64_t number_in_order(int64_t position) const {
    if (is_ascending_) return position + 1;
    if (order_.empty()) sort();
    return order_[position];
  }

 private:
  struct Record {
    uint64_t key;
    uint32_t count;
    uint32_t last_tick;
  };
  /// Linear probing, at most half full. A slot is empty if its number is 0.
  struct Slot {
    uint32_t hash;
    uint32_t number;
  };

  Record& record(int64_t number) const { return records_.as<Record>()[number]; }
  Slot& slot(int64_t position) const { return slots_.as<Slot>()[position]; }
  int64_t home(uint32_t hash) const { return hash * capacity_ >> 31; }
  int64_t after(int64_t position) const { return position + 1 == 2 * capacity_ ? 0 : position + 1; }
  int64_t slot_of(int64_t number) const;
  void link(int64_t number);
  void unlink(int64_t number);
  void sort() const;

  Buffer records_;  // By number; the first is not used.
  Buffer slots_;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
  uint32_t clock_ = 0;
  bool is_ascending_ = true;
  mutable std::vector<uint32_t> order_;
  std::vector<KeyRank> lowest_;
};

}  // namespace scull
