#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "scull/base/file_system.h"
#include "scull/base/protobuf_writer.h"
#include "scull/checkpoint/history.h"

namespace scull {

/// A run's history as a TensorBoard event file.
///
/// The file is written anew from the checkpoint's history whenever a run starts, so no crash can
/// lose or repeat a step. Each event comes to lie where it lay before, with its old clock time, so
/// a TensorBoard that is watching the file reads on undisturbed.
class EventLog {
 public:
  /// If the run's folder has a file of that name from someone else, it warns and writes nothing.
  EventLog(FileSystem& file_system, const std::string& folder, const History& history);

  /// Appends what the history has gained. Once warm it allocates nothing for a point of the curve.
  void catch_up(const History& history);

  void close();

 private:
  double next_time();
  void add_record(std::string_view event);
  void add_scalar(std::string_view tag, int64_t step, double value);
  void add_epoch(const EpochRecord& record);

  std::unique_ptr<WritableFile> file_;
  std::vector<double> old_times_;
  size_t records_ = 0;
  size_t points_ = 0;
  size_t epochs_ = 0;
  std::string pending_;
  // Kept for their memory.
  protobuf::Writer event_;
  protobuf::Writer summary_;
  protobuf::Writer value_;
};

}  // namespace scull
