#include "scull/engine/event_log.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>

#include "scull/base/log.h"
#include "scull/checkpoint/run_outputs.h"

namespace scull {
namespace {

static_assert(std::endian::native == std::endian::little);

// Fields of the messages Event, Summary and Summary.Value.
constexpr uint32_t kEventWallTime = 1;
constexpr uint32_t kEventStep = 2;
constexpr uint32_t kEventSummary = 5;
constexpr uint32_t kSummaryValue = 1;
constexpr uint32_t kValueTag = 1;
constexpr uint32_t kValueSimple = 2;

/// The first event after its time: `file_version`, and `source_metadata` with the writer's name.
constexpr std::string_view kFirstEvent =
    "\x1a\x0d"
    "brain.Event:2"
    "\x52\x07\x0a\x05"
    "scull";

// A record is its length, a checksum, the event, and a checksum. Each event starts with its time.
constexpr size_t kHeadBytes = sizeof(uint64_t) + sizeof(uint32_t);
constexpr size_t kTimeBytes = 1 + sizeof(double);

template <typename T>
void append_bytes(std::string& out, T value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  out.append(bytes.data(), bytes.size());
}

template <typename T>
T read_bytes(std::string_view bytes, size_t offset) {
  T value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

uint32_t masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) * 0x82f63b78U);
  }
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

/// Those of the records before the first one that is cut off or damaged.
std::vector<double> times_of(std::string_view bytes) {
  std::vector<double> times;
  while (bytes.size() >= kHeadBytes + sizeof(uint32_t)) {
    const auto length = read_bytes<uint64_t>(bytes, 0);
    if (length < kTimeBytes || length > bytes.size() - kHeadBytes - sizeof(uint32_t)) break;
    const std::string_view event = bytes.substr(kHeadBytes, length);
    if (masked_crc32c(event) != read_bytes<uint32_t>(bytes, kHeadBytes + length)) break;
    times.push_back(read_bytes<double>(event, 1));
    bytes.remove_prefix(kHeadBytes + length + sizeof(uint32_t));
  }
  return times;
}

/// A power cut can leave a file that is empty, or all zeros.
bool may_replace(std::string_view bytes) {
  constexpr size_t kMark = kHeadBytes + kTimeBytes;
  return bytes.find_first_not_of('\0') == std::string_view::npos ||
         (bytes.size() > kMark && bytes.substr(kMark).starts_with(kFirstEvent));
}

}  // namespace

EventLog::EventLog(FileSystem& file_system, const std::string& folder, const History& history) {
  const std::string path = join_path(folder, kEventsFile);
  if (const std::optional<FileInfo> info = file_system.info(path)) {
    const bool is_file = info->kind == FileInfo::Kind::kFile;
    const std::string old = is_file ? file_system.read_all(path) : "";
    if (!is_file || !may_replace(old)) {
      log::warn("{} was not written by Scull and stays, so TensorBoard gets no curves", path);
      return;
    }
    old_times_ = times_of(old);
  }
  file_ = file_system.create(path);
  event_.real(kEventWallTime, next_time()).message += kFirstEvent;
  add_record(event_.message);
  catch_up(history);
}

double EventLog::next_time() {
  if (records_ < old_times_.size()) return old_times_[records_];
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void EventLog::add_record(std::string_view event) {
  const size_t start = pending_.size();
  append_bytes(pending_, uint64_t{event.size()});
  append_bytes(pending_, masked_crc32c(std::string_view(pending_).substr(start)));
  pending_ += event;
  append_bytes(pending_, masked_crc32c(event));
  ++records_;
}

void EventLog::add_scalar(std::string_view tag, int64_t step, double value) {
  if (std::isnan(value)) return;
  value_.clear().bytes(kValueTag, tag).real(kValueSimple, static_cast<float>(value));
  summary_.clear().bytes(kSummaryValue, value_.message);
  event_.clear().real(kEventWallTime, next_time()).number(kEventStep, step);
  add_record(event_.bytes(kEventSummary, summary_.message).message);
}

void EventLog::add_epoch(const EpochRecord& record) {
  for (const auto& [name, value] : record.training) {
    add_scalar("train_epoch/" + name, record.steps, value);
  }
  for (const auto& [name, value] : record.validation) {
    add_scalar("validation/" + name, record.steps, value);
  }
}

void EventLog::catch_up(const History& history) {
  if (!file_) return;
  const auto add_points_up_to = [&](int64_t step) {
    for (; points_ < history.curve.size() && history.curve[points_].step <= step; ++points_) {
      const CurvePoint& point = history.curve[points_];
      add_scalar("train/loss", point.step, point.loss);
      add_scalar("train/learning_rate", point.step, point.learning_rate);
    }
  };
  for (; epochs_ < history.epochs.size(); ++epochs_) {
    add_points_up_to(history.epochs[epochs_].steps);
    add_epoch(history.epochs[epochs_]);
  }
  add_points_up_to(INT64_MAX);
  if (!pending_.empty()) file_->append(pending_);
  pending_.clear();
}

void EventLog::close() {
  if (!file_) return;
  file_->sync();
  file_->close();
  file_.reset();
}

}  // namespace scull
