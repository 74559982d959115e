#include "scull/store/key_set.h"

#include <cstring>
#include <limits>

#include "scull/base/error.h"
#include "scull/store/relocate.h"

namespace scull {
namespace {

// Far enough ahead to cover a trip to main memory.
constexpr int64_t kAhead = 24;

uint32_t hash_of(uint64_t key) {
  key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>((key ^ (key >> 32)) * 0xbf58476d1ce4e5b9 >> 32);
}

}  // namespace

int64_t KeySet::bytes() const {
  return size_ * kBytesPerKey + (capacity_ - size_) * 2 * int64_t{sizeof(Slot)};
}

void KeySet::reserve(int64_t capacity) {
  if (capacity <= capacity_) return;
  SCULL_ASSERT(capacity <= kMostKeys);
  // Both are allocated first, so that a failure changes nothing. Untouched, they cost nothing.
  Buffer records((capacity + 1) * int64_t{sizeof(Record)});
  slots_ = Buffer(2 * capacity * int64_t{sizeof(Slot)});
  if (size_ > 0) relocate(records_.data(), records.data(), (size_ + 1) * int64_t{sizeof(Record)});
  records_ = std::move(records);
  capacity_ = capacity;
  for (int64_t number = 1; number <= size_; ++number) {
    if (number + kAhead <= size_) prefetch(key(number + kAhead));
    link(number);
  }
}

void KeySet::clear() {
  if (size_ > 0) std::memset(slots_.data(), 0, slots_.size());
  size_ = 0;
  is_ascending_ = true;
  order_.clear();
}

void KeySet::prefetch(uint64_t key) const { __builtin_prefetch(&slot(home(hash_of(key)))); }

int64_t KeySet::find(uint64_t key) const {
  const uint32_t hash = hash_of(key);
  for (int64_t at = home(hash);; at = after(at)) {
    const Slot here = slot(at);
    if (here.number == 0 || (here.hash == hash && record(here.number).key == key)) {
      return here.number;
    }
  }
}

// Three stages run `kAhead` keys apart: fetch the slot; take the first number with the key's hash
// and fetch its record; confirm the key.
void KeySet::find(std::span<const uint64_t> keys, uint64_t* numbers) const {
  const int64_t count = std::ssize(keys);
  for (int64_t fetched = 0; fetched < count + 2 * kAhead; ++fetched) {
    if (fetched < count) prefetch(keys[fetched]);
    if (const int64_t i = fetched - kAhead; i >= 0 && i < count) {
      const uint32_t hash = hash_of(keys[i]);
      int64_t at = home(hash);
      while (slot(at).hash != hash && slot(at).number != 0) at = after(at);
      numbers[i] = slot(at).number;
      __builtin_prefetch(&record(slot(at).number));
    }
    if (const int64_t i = fetched - 2 * kAhead; i >= 0) {
      const auto guess = static_cast<int64_t>(numbers[i]);
      if (guess != 0 && key(guess) != keys[i]) numbers[i] = find(keys[i]);
    }
  }
}

void KeySet::link(int64_t number) {
  const uint32_t hash = hash_of(key(number));
  int64_t at = home(hash);
  while (slot(at).number != 0) at = after(at);
  slot(at) = {hash, static_cast<uint32_t>(number)};
}

void KeySet::insert(uint64_t key, int64_t count) {
  SCULL_ASSERT(size_ < capacity_);
  is_ascending_ = is_ascending_ && (size_ == 0 || key > record(size_).key);
  order_.clear();
  record(++size_) = {key, 0, clock_};
  set_count(size_, count);
  link(size_);
}

int64_t KeySet::slot_of(int64_t number) const {
  int64_t at = home(hash_of(key(number)));
  while (slot(at).number != number) at = after(at);
  return at;
}

// Later slots move up into the gap unless that would put them before their home, so that no
// marker of the erased key stays behind.
void KeySet::unlink(int64_t number) {
  const auto distance = [this](int64_t from, int64_t to) {
    return to >= from ? to - from : to - from + 2 * capacity_;
  };
  int64_t gap = slot_of(number);
  for (int64_t at = after(gap); slot(at).number != 0; at = after(at)) {
    if (distance(home(slot(at).hash), at) < distance(gap, at)) continue;
    slot(gap) = slot(at);
    gap = at;
  }
  slot(gap) = {};
}

void KeySet::erase(int64_t number, const Renumber& renumber) {
  unlink(number);
  order_.clear();
  if (number != size_) {
    slot(slot_of(size_)).number = static_cast<uint32_t>(number);
    record(number) = record(size_);
    is_ascending_ = false;
    if (renumber) renumber(size_, number);
  }
  --size_;
}

void KeySet::erase_idle(int64_t age, const Renumber& renumber) {
  for (int64_t number = size_; number >= 1; --number) {
    if (this->age(number) >= age) erase(number, renumber);
  }
}

void KeySet::erase_lowest(int64_t count, int64_t most_count, const Renumber& renumber) {
  SCULL_ASSERT(count >= 1);
  const auto rank = [this](int64_t number) {
    return rank_of(key(number), this->count(number), age(number));
  };
  KeyRank highest{std::numeric_limits<double>::infinity(), 0};
  const auto keep_lowest = [&] {
    if (std::ssize(lowest_) < count) return;
    std::ranges::nth_element(lowest_, lowest_.begin() + count - 1);
    lowest_.resize(count);
    highest = lowest_.back();
  };
  lowest_.clear();
  lowest_.reserve(2 * most_count);
  for (int64_t number = 1; number <= size_; ++number) {
    if (age(number) == 0 || rank(number) > highest) continue;
    lowest_.push_back(rank(number));
    if (std::ssize(lowest_) == 2 * count) keep_lowest();
  }
  keep_lowest();
  for (int64_t number = size_; number >= 1; --number) {
    if (age(number) > 0 && rank(number) <= highest) erase(number, renumber);
  }
}

void KeySet::sort() const {
  // Sorting the numbers alone would miss the cache at every comparison.
  std::vector<std::pair<uint64_t, uint32_t>> keyed(size_);
  for (int64_t number = 1; number <= size_; ++number) keyed[number - 1] = {key(number), number};
  std::ranges::sort(keyed, {}, &std::pair<uint64_t, uint32_t>::first);
  order_.reserve(size_);
  for (const auto& entry : keyed) order_.push_back(entry.second);
}

}  // namespace scull
