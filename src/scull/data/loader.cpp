#include "scull/data/loader.h"

#include <algorithm>
#include <utility>

#include "scull/base/interruption.h"
#include "scull/base/random.h"
#include "scull/base/shuffle.h"
#include "scull/data/cell_values.h"

namespace scull {
namespace {

// The keys of independent random streams.
constexpr uint64_t kSamplingStream = 2;
constexpr uint64_t kShuffleStream = 3;

constexpr int64_t kRowsInOrder = 4096;

bool needs_windows(const LoaderOptions& options) {
  if (options.reader.format == kImageFormat) return false;  // They are chosen before being decoded.
  return options.hold_out.exists() || options.sampling.negatives < 1 ||
         options.sampling.shuffle_window > 0 || options.dealt.count > 1;
}

}  // namespace

Loader::Loader(FileSystem& file_system, ThreadTeam& team, LoaderOptions options)
    : options_(std::move(options)),
      team_(team),
      reader_(file_system, team, options_),
      has_windows_(needs_windows(options_)),
      window_(make_batch()),
      position_(reader_.position()),
      rows_to_skip_(options_.start.rows_used) {}

bool Loader::next(Batch& batch) {
  check_interruption();
  batch.rows = 0;
  if (!has_windows_) reader_.fill(batch, options_.batch_size);
  while (has_windows_ && batch.rows < options_.batch_size) {
    const int64_t count =
        std::min(options_.batch_size - batch.rows, std::ssize(chosen_) - position_.rows_used);
    if (count == 0) {
      if (read_window()) continue;
      break;
    }
    batch.make_room(batch.rows + count);
    const auto rows = std::span(chosen_).subspan(position_.rows_used, count);
    team_.run([&](Share share) { batch.copy_after_end(window_, rows, share); });
    batch.rows += count;
    position_.rows_used += count;
  }
  return batch.rows > 0;
}

bool Loader::read_window() {
  const int64_t shuffled = options_.sampling.shuffle_window;
  const DataPosition start = reader_.position();
  fraction_before_window_ = reader_.fraction_done().value_or(0);
  window_.rows = 0;
  reader_.fill(window_, shuffled > 0 ? shuffled : kRowsInOrder);
  position_ = window_.rows > 0 ? start : reader_.position();
  choose_rows();
  position_.rows_used = std::min(std::exchange(rows_to_skip_, 0), std::ssize(chosen_));
  return window_.rows > 0;
}

void Loader::choose_rows() {
  const HoldOut& hold_out = options_.hold_out;
  const Sampling& sampling = options_.sampling;
  const Share dealt = options_.dealt;
  const Random keeping = Random(sampling.seed).fork(kSamplingStream);
  const uint64_t* times = hold_out.from_time
                              ? window_.columns[options_.schema.field_index(kTimeField)].ids.data()
                              : nullptr;
  const uint64_t cut = time_key(hold_out.from_time.value_or(0));

  chosen_.clear();
  for (int32_t row = 0; row < window_.rows; ++row) {
    const int64_t number = position_.rows_read + row;
    if (dealt.count > 1 && number % dealt.count != dealt.index) continue;
    const bool is_held_out = times != nullptr ? times[row] >= cut : hold_out.takes(number);
    const bool is_dropped = sampling.negatives < 1 && window_.labels()[row] == 0 &&
                            keeping.fork(number).uniform() >= sampling.negatives;
    if (is_held_out == hold_out.gives_held_out && !is_dropped) chosen_.push_back(row);
  }
  if (sampling.shuffle_window == 0) return;
  shuffle_in_place(chosen_, Random(sampling.seed).fork(kShuffleStream).fork(position_.rows_read));
}

std::optional<double> Loader::fraction_done() const {
  const std::optional<double> read = reader_.fraction_done();
  if (!read || chosen_.empty()) return read;
  const double used =
      static_cast<double>(position_.rows_used) / static_cast<double>(chosen_.size());
  return fraction_before_window_ + (*read - fraction_before_window_) * used;
}

int64_t default_shuffle_window(const Schema& schema) {
  constexpr int64_t kBytes = 256'000'000;
  return std::clamp<int64_t>(kBytes / (schema.row_bytes() + int64_t{sizeof(int32_t)}), 1,
                             4'000'000);
}

}  // namespace scull
