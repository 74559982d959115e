#include "scull/engine/metrics/exact_auc.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <queue>
#include <system_error>

#include "scull/base/error.h"
#include "scull/base/file_system.h"
#include "scull/engine/metrics/auc.h"

namespace scull {
namespace {

[[noreturn]] void fail_spill() {
  fail<TransientError>(
      "cannot keep scores in a temporary file: {}. Point TMPDIR at a disk with room",
      std::generic_category().message(errno));
}

std::FILE* open_nameless_file() {
  const char* folder = std::getenv("TMPDIR");
  std::string path =
      join_path(folder == nullptr || *folder == '\0' ? "/tmp" : folder, "scull-XXXXXX");
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) fail_spill();
  unlink(path.c_str());
  std::FILE* file = fdopen(descriptor, "w+b");
  if (file == nullptr) fail_spill();
  return file;
}

/// Takes keys in rising order.
class TieGroups {
 public:
  void add(uint32_t key) {
    if (key >> 1 != score_) close_group();
    score_ = key >> 1;
    ++counts_[key & 1];
  }

  double finish() {
    close_group();
    return sum_.value();
  }

 private:
  void close_group() {
    sum_.add(counts_[0], counts_[1]);
    counts_ = {};
  }

  AucSum sum_;
  uint32_t score_ = 0;
  std::array<int64_t, 2> counts_{};
};

class RunCursor {
 public:
  RunCursor(std::FILE* file, Range run, int64_t buffered)
      : file_(file), unread_(run), buffered_(buffered) {}

  bool at_end() const { return next_ == keys_.size() && unread_.size() == 0; }

  uint32_t take() {
    if (next_ == keys_.size()) {
      keys_.resize(std::min(buffered_, unread_.size()));
      if (fseeko(file_, unread_.begin * int64_t{sizeof(uint32_t)}, SEEK_SET) != 0 ||
          std::fread(keys_.data(), sizeof(uint32_t), keys_.size(), file_) != keys_.size()) {
        fail_spill();
      }
      unread_.begin += std::ssize(keys_);
      next_ = 0;
    }
    return keys_[next_++];
  }

 private:
  std::FILE* file_;
  Range unread_;
  int64_t buffered_;
  std::vector<uint32_t> keys_;
  size_t next_ = 0;
};

}  // namespace

ExactAuc::ExactAuc(int64_t rows_in_memory)
    : rows_in_memory_(rows_in_memory), file_(nullptr, std::fclose) {
  keys_.reserve(rows_in_memory);
}

void ExactAuc::add(float score, bool label) {
  if (std::ssize(keys_) == rows_in_memory_) spill();
  keys_.push_back(std::bit_cast<uint32_t>(score) << 1 | (label ? 1 : 0));
}

void ExactAuc::spill() {
  if (!file_) file_.reset(open_nameless_file());
  std::ranges::sort(keys_);
  if (fseeko(file_.get(), 0, SEEK_END) != 0 ||
      std::fwrite(keys_.data(), sizeof(uint32_t), keys_.size(), file_.get()) != keys_.size() ||
      std::fflush(file_.get()) != 0) {
    fail_spill();
  }
  const int64_t begin = runs_.empty() ? 0 : runs_.back().end;
  runs_.push_back({begin, begin + std::ssize(keys_)});
  keys_.clear();
}

double ExactAuc::value() {
  TieGroups groups;
  if (runs_.empty()) {
    std::ranges::sort(keys_);
    for (const uint32_t key : keys_) groups.add(key);
    return groups.finish();
  }
  if (!keys_.empty()) spill();
  using Head = std::pair<uint32_t, size_t>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  std::vector<RunCursor> cursors;
  for (const Range& run : runs_) {
    cursors.emplace_back(file_.get(), run, ceil_div(rows_in_memory_, 4 * std::ssize(runs_)));
    heads.emplace(cursors.back().take(), cursors.size() - 1);
  }
  while (!heads.empty()) {
    const auto [key, run] = heads.top();
    heads.pop();
    groups.add(key);
    if (!cursors[run].at_end()) heads.emplace(cursors[run].take(), run);
  }
  return groups.finish();
}

}  // namespace scull
