#include "scull/data/readers/reader_source.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/machine.h"
#include "scull/base/stopwatch.h"
#include "scull/base/text.h"
#include "scull/data/memory_tables.h"
#include "scull/data/readers/worker_pool.h"

namespace scull {
namespace {

using Mode = LoaderChoice::Mode;
using Protocol = UserReader::Protocol;

/// How a pass is cut into portions. It depends on neither the mode nor the number of workers.
struct Division {
  Portion::Kind kind = Portion::Kind::kFile;
  bool runs_command = false;
  /// Whether one worker must take all portions in order.
  bool is_serial = false;
};

void check_has_files(const LoaderOptions& options) {
  if (std::ranges::none_of(options.files, is_memory_table, &DataFile::path)) return;
  fail("{} reads files, and the data is a table in memory. Give it a path, or leave the reader out",
       options.reader.user->name);
}

/// Each pass would say the same.
void log_once(const UserReader& reader, const std::string& key, const std::string& message) {
  const std::scoped_lock lock(reader.memory.mutex);
  if (reader.memory.logged.insert(key).second) log::info("{}", message);
}

UserReader::Habits habits_of(const LaneSetup& setup) {
  const std::vector<DataFile>& files = setup.options.files;
  // The same two files, in whichever order they are.
  std::vector<int64_t> watched(files.size());
  std::iota(watched.begin(), watched.end(), 0);
  std::ranges::sort(watched, {}, [&](int64_t file) {
    return std::pair(files[file].info.size == 0, std::string_view(files[file].path));
  });
  watched.resize(files.size() > 1 && files[watched[1]].info.size > 0 ? 2 : 1);
  const std::string& first = files[watched[0]].path;
  UserReader::Memory& memory = setup.reader().memory;
  const std::scoped_lock lock(memory.mutex);
  if (!memory.habits_by_file.contains(first)) {
    memory.habits_by_file.emplace(first, probe_reader(setup, watched));
  }
  return memory.habits_by_file.at(first);
}

void warn_of_slow_making(const LaneSetup& setup, double seconds) {
  constexpr double kNoticeableSeconds = 10;
  const size_t files = setup.options.files.size();
  if (seconds * static_cast<double>(files - 1) < kNoticeableSeconds) return;
  log::warn_once(fmt::format(
      "{} takes {:.1f} s to make its RecDataset, and makes one for each of {} files. With "
      "runner.split_reader: false it makes one for all",
      setup.reader().name, seconds, files));
}

Division divide(const LaneSetup& setup) {
  const UserReader& reader = setup.reader();
  const std::vector<DataFile>& files = setup.options.files;
  const bool has_stream = std::ranges::any_of(files, &DataFile::is_stream);
  const bool is_dataset = reader.protocol == Protocol::kDataset;
  if (reader.protocol == Protocol::kCommand) return {.runs_command = true};
  if (is_dataset && (files.size() == 1 || has_stream)) return {Portion::Kind::kAllFiles};

  UserReader::Habits habits{.takes_files = is_dataset};
  if (!reader.may_be_split || reader.protocol == Protocol::kClass18) habits = habits_of(setup);
  const bool is_split = reader.may_be_split.value_or(habits.obstacle.empty() && !has_stream);
  if (!reader.may_be_split && !habits.obstacle.empty()) {
    log_once(reader, habits.obstacle,
             fmt::format("{} is given {}, since {}. See runner.split_reader", reader.name,
                         reader.protocol == Protocol::kGenerator ? "whole files"
                                                                 : "all the data in one process",
                         habits.obstacle));
  }
  warn_of_slow_making(setup, habits.making_seconds);
  if (reader.protocol == Protocol::kGenerator && !is_split) return {.runs_command = true};
  if (!habits.takes_files) return {.kind = Portion::Kind::kLines, .is_serial = !is_split};
  return {is_split ? Portion::Kind::kFile : Portion::Kind::kAllFiles};
}

class ReaderSource final : public BlockSource {
 public:
  ReaderSource(FileSystem& file_system, const LoaderOptions& options, const DataPosition& start,
               int compute_threads, LongestLists* longest)
      : setup_{file_system, options},
        options_(options),
        start_(start),
        compute_threads_(compute_threads),
        longest_(longest) {}

  const ParsedBlock* next() override {
    if (!portions_) begin();
    const Stopwatch waiting;
    while (std::optional<ParsedBlock> found = pool_ ? pool_->next() : read_inline()) {
      ParsedBlock& block = block_ = std::move(*found);
      if (std::exchange(file_, block.file) != block.file) samples_done_ = 0;
      block.lines_before = samples_done_;
      samples_done_ += block.lines;
      // A reader cannot seek, so it is run again up to the start.
      if (block.lines == 0 ||
          std::pair(file_, samples_done_) <= std::pair(start_.file, start_.line)) {
        continue;
      }
      if (is_measuring_) measure(waiting.seconds());
      return &block;
    }
    if (is_measuring_ && !has_chosen_) announce("since the pass was too short to need more");
    pool_.reset();
    return nullptr;
  }

 private:
  void begin() {
    division_ = divide(setup_);
    portions_ = std::make_unique<Portions>(setup_.file_system, options_.files, division_.kind,
                                           division_.is_serial ? 0 : start_.file);
    const LoaderChoice& choice = options_.reader.loader;
    // A thread that reads from a stream might never come back.
    const bool has_stream = std::ranges::any_of(options_.files, &DataFile::is_stream);
    if (has_stream || choice.mode == Mode::kInline) return;
    if (choice.mode == Mode::kAuto && cores_ == 1) return announce("since there is only one core");
    setup_.works_ahead = true;
    pool_ = std::make_unique<WorkerPool>(setup_, *portions_, [this] { return make_worker(); });
    is_measuring_ = choice.mode == Mode::kAuto;
    if (choice.mode != Mode::kProcess) return grow(1);
    const int wanted = choice.workers > 0 ? choice.workers : std::max(cores_ - compute_threads_, 1);
    grow(std::min(wanted, most_workers()));
    if (pool_->size() < wanted && division_.kind == Portion::Kind::kFile) {
      announce("since this reader's work can be divided only by file");
    } else if (pool_->size() < wanted) {
      announce("since this reader's work cannot be divided");
    }
  }

  Worker make_worker() const {
    return {division_.runs_command ? make_command_lane(setup_) : make_python_lane(setup_), options_,
            longest_};
  }

  std::optional<ParsedBlock> read_inline() {
    if (!worker_ || !worker_->is_busy()) {
      std::optional<Portion> portion = portions_->next();
      if (!portion) return std::nullopt;
      if (!worker_) worker_.emplace(make_worker());
      worker_->start(std::move(*portion));
    }
    return worker_->read();
  }

  int most_workers() const {
    if (division_.is_serial || division_.kind == Portion::Kind::kAllFiles) return 1;
    if (division_.kind == Portion::Kind::kLines) return INT32_MAX;
    const int64_t files_left = std::ssize(options_.files) - std::max(start_.file, file_);
    return static_cast<int>(std::max<int64_t>(files_left, 1));
  }

  /// A shuffle takes a window at once, and the rows of a later file wait for all of this one.
  void grow(int workers) {
    constexpr int64_t kBytesAhead = 16 << 20;
    constexpr int64_t kBytesPerLaterFile = 128 << 20;
    constexpr int kMostLaterFiles = 8;
    const int later_files =
        division_.kind == Portion::Kind::kFile ? std::min(workers - 1, kMostLaterFiles) : 0;
    pool_->grow(workers, kBytesAhead + later_files * kBytesPerLaterFile +
                             options_.sampling.shuffle_window * options_.schema.row_bytes());
  }

  /// Compares the reader with the step over ever longer spans, and adds workers where that pays.
  void measure(double waited) {
    constexpr double kSecondsWorthAStart = 0.5;
    if (!span_) {
      span_ = {.disk_bytes = block_.disk_bytes.end};
      pool_->take_effort();  // That of starting.
      return;
    }
    Span& span = *span_;
    span.waited += waited;
    span.samples += block_.lines;
    const double seconds = span.clock.seconds();
    if (seconds < span.length) return;
    const WorkerPool::Effort effort = pool_->take_effort();
    const double reader =
        effort.seconds / static_cast<double>(std::max<int64_t>(effort.samples, 1));
    const double step = (seconds - span.waited) / static_cast<double>(span.samples);
    const int asked = options_.reader.loader.workers;
    const int workers = std::min({workers_worth_running(reader, step, compute_threads_, cores_),
                                  most_workers(), asked > 0 ? asked : INT32_MAX});
    const int64_t bytes_left = bytes_to_read(options_.files) - block_.disk_bytes.end;
    const int64_t bytes_done = block_.disk_bytes.end - span.disk_bytes;
    const bool grows =
        workers > pool_->size() && seconds * static_cast<double>(bytes_left) >
                                       kSecondsWorthAStart * static_cast<double>(bytes_done);
    if (grows) grow(workers);
    if (grows || !has_chosen_) {
      announce(fmt::format("since a sample takes {:.1f} us to read and {:.1f} us to use",
                           1e6 * reader, 1e6 * step));
    }
    has_chosen_ = true;
    span_ = {.length = 2 * span.length, .disk_bytes = block_.disk_bytes.end};
  }

  void announce(std::string_view reason) const {
    std::string mode = pool_ ? "thread" : "inline";
    if (pool_ && (pool_->size() > 1 || !is_measuring_)) {
      mode = fmt::format("process, with {} worker{}", pool_->size(), pool_->size() > 1 ? "s" : "");
    }
    log_once(setup_.reader(), mode, fmt::format("loader: {}, {}", mode, reason));
  }

  struct Span {
    double length = 0.25;
    int64_t disk_bytes = 0;  // At its start.
    Stopwatch clock;
    double waited = 0;
    int64_t samples = 0;
  };

  LaneSetup setup_;
  const LoaderOptions& options_;
  DataPosition start_;
  int compute_threads_;
  int cores_ = available_cores();
  LongestLists* longest_;

  Division division_;
  std::unique_ptr<Portions> portions_;
  std::optional<Worker> worker_;  // Inline; otherwise there is a pool.
  std::unique_ptr<WorkerPool> pool_;

  ParsedBlock block_;
  int64_t file_ = -1;
  int64_t samples_done_ = 0;  // Of that file.

  bool is_measuring_ = false;
  bool has_chosen_ = false;
  std::optional<Span> span_;
};

}  // namespace

std::unique_ptr<BlockSource> make_reader_source(FileSystem& file_system,
                                                const LoaderOptions& options,
                                                const DataPosition& start, int compute_threads) {
  if (!options.reader.user) {
    fail(
        "the model was trained through the reader {}, and a saved model runs no code by itself. "
        "Name a reader, with --reader FILE, -o runner.pipe_command=COMMAND or in the config. If "
        "the data is in one of Scull's formats, name that in data.format",
        quote(options.reader.record.value_or(ReaderRecord()).name));
  }
  check_has_files(options);
  return std::make_unique<ReaderSource>(file_system, options, start, compute_threads, nullptr);
}

std::vector<int64_t> survey_reader_lists(FileSystem& file_system, LoaderOptions options) {
  std::vector<int64_t> widths = list_widths(options.schema);
  std::erase_if(options.files, std::mem_fn(&DataFile::is_stream));
  if (widths.empty() || options.files.empty()) return widths;
  check_has_files(options);
  log::info("running {} to find the longest lists", options.reader.user->name);
  options.keep.clear();
  LongestLists longest(widths.size());
  for (ReaderSource source(file_system, options, {}, 0, &longest); source.next() != nullptr;) {
  }
  for (size_t list = 0; list < widths.size(); ++list) {
    widths[list] = std::max<int64_t>(widths[list], longest[list]);
  }
  return widths;
}

int workers_worth_running(double reader_seconds, double step_seconds, int compute_threads,
                          int cores) {
  // A further process must gain more than this.
  constexpr double kMargin = 1.1;
  const double at_best =
      std::max(step_seconds, (reader_seconds + step_seconds * compute_threads) / cores);
  if (at_best <= 0) return 1;
  return std::clamp(static_cast<int>(std::ceil(reader_seconds / (kMargin * at_best))), 1, cores);
}

}  // namespace scull
