#include "scull/data/arrow/parquet_table.h"

#include <unistd.h>

#include <array>
#include <deque>
#include <mutex>

#include "scull/base/error.h"
#include "scull/base/url.h"
#include "scull/process/python.h"
#include "scull/process/shared_memory.h"

// python/scull/_workers/parquet.py is the other end, and describes the messages.
namespace scull {
namespace {

using nlohmann::json;

constexpr int kSlots = 3;
constexpr int kFirstSlotDescriptor = 5;

struct Worker {
  Worker() {
    Subprocess::Options options;
    for (int slot = 0; slot < kSlots; ++slot) {
      options.descriptors[kFirstSlotDescriptor + slot] =
          slots.emplace_back("scull-parquet", 1).descriptor();
    }
    // Idle threads of libraries that pyarrow brings along would only hold memory.
    options.environment = {{"OPENBLAS_NUM_THREADS", "1"}, {"OMP_NUM_THREADS", "1"}};
    // Each batch then reuses the last one's pages, which pyarrow's own allocator would give back.
    options.environment.insert({{"ARROW_DEFAULT_MEMORY_POOL", "system"},
                                {"MALLOC_MMAP_THRESHOLD_", "33554432"},
                                {"MALLOC_TRIM_THRESHOLD_", "67108864"}});
    python = std::make_unique<PythonWorker>("parquet", "reading Parquet", options);
  }

  std::deque<SharedMemory> slots;  // Each holds a batch.
  std::unique_ptr<PythonWorker> python;
  pid_t owner = getpid();
};

class IdleWorkers {
 public:
  ~IdleWorkers() { disown_inherited(); }

  std::unique_ptr<Worker> take() {
    const std::scoped_lock lock(mutex_);
    disown_inherited();
    while (!workers_.empty()) {
      std::unique_ptr<Worker> worker = std::move(workers_.back());
      workers_.pop_back();
      if (!worker->python->process().wait(0)) return worker;
    }
    return std::make_unique<Worker>();
  }

  void keep(std::unique_ptr<Worker> worker) {
    const std::scoped_lock lock(mutex_);
    workers_.push_back(std::move(worker));
  }

 private:
  /// A forked child must neither use nor end its parent's workers.
  void disown_inherited() {
    std::erase_if(workers_, [](std::unique_ptr<Worker>& worker) {
      return worker->owner != getpid() && worker.release() != nullptr;
    });
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

IdleWorkers& idle_workers() {
  static IdleWorkers instance;
  return instance;
}

/// From the formats of a list or dictionary, of what it holds, and so on inwards.
ArrowType type_from(const json& formats, size_t depth = 0) {
  std::vector<ArrowType> inner;
  if (depth + 1 < formats.size()) inner.push_back(type_from(formats, depth + 1));
  return ArrowType::of(formats[depth].get<std::string>(), std::move(inner));
}

/// An array of the C interface over a slot's memory.
struct SharedArray {
  ArrowArray array{};
  std::array<const void*, 3> buffers{};
  ArrowArray* child = nullptr;
};

class ParquetTable final : public Table {
 public:
  ParquetTable(FileSystem& file_system, const DataFile& file) : worker_(idle_workers().take()) {
    worker_->python->rename(file.path);
    const bool is_local = !is_url(file.path);
    if (!is_local) file_ = file_system.open(file.path);
    worker_->python->send({{"do", "open"}, {"size", file.info.size}},
                          is_local ? canonical_path(file.path) : "");
    const json footer = receive();
    rows_ = footer.at("rows").get<int64_t>();
    for (const json& described : footer.at("columns")) {
      TableColumn& column = columns_.emplace_back();
      column.name = described.at("name").get<std::string>();
      column.type = type_from(described.at("formats"));
    }
  }

  ~ParquetTable() override {
    if (is_broken_ || std::uncaught_exceptions() > 0) return;
    try {
      for (; awaited_ > 0; --awaited_) receive();
      worker_->python->send({{"do", "close"}});
      idle_workers().keep(std::move(worker_));
    } catch (const std::exception&) {
      return;  // The fault lies in rows that no one has asked for.
    }
  }
  ParquetTable(const ParquetTable&) = delete;
  ParquetTable& operator=(const ParquetTable&) = delete;

  const std::vector<TableColumn>& columns() const override { return columns_; }
  std::optional<int64_t> rows() const override { return rows_; }

  int64_t select(const std::vector<size_t>& columns, int64_t first_row, int threads) override {
    selected_ = columns;
    worker_->python->send(
        {{"do", "select"}, {"columns", columns}, {"first_row", first_row}, {"threads", threads}});
    return receive().at("first_row").get<int64_t>();
  }

  const RecordBatch* next() override {
    // The last batch is done with, so every slot may be filled.
    for (; awaited_ < kSlots; ++awaited_) {
      worker_->python->send({{"do", "fill"}, {"slot", (next_slot_ + awaited_) % kSlots}});
    }
    const json answer = receive();
    --awaited_;
    SharedMemory& slot = worker_->slots[std::exchange(next_slot_, (next_slot_ + 1) % kSlots)];
    if (!answer.contains("rows")) return nullptr;

    const char* memory = slot.view(answer.at("bytes").get<size_t>()).data();
    arrays_.clear();
    batch_.rows = answer.at("rows").get<int64_t>();
    batch_.columns.clear();
    for (const json& column : answer.at("columns"))
      batch_.columns.push_back(
          lay_out(column, columns_[selected_[batch_.columns.size()]].type, memory));
    return &batch_;
  }

 private:
  ArrowArray* lay_out(const json& described, const ArrowType& type, const char* memory) {
    SharedArray& shared = arrays_.emplace_back();
    ArrowArray& array = shared.array;
    array.length = described.at(0).get<int64_t>();
    array.null_count = described.at(1).get<int64_t>();
    array.offset = described.at(2).get<int64_t>();
    array.buffers = shared.buffers.data();
    for (const json& start : described.at(3)) {
      shared.buffers.at(array.n_buffers++) =
          start.is_null() ? nullptr : memory + start.get<size_t>();
    }
    if (type.kind == ArrowType::Kind::kDictionary) {
      array.dictionary = lay_out(described.at(4), type.parts[0], memory);
    } else if (type.is_list()) {
      shared.child = lay_out(described.at(4), type.parts[0], memory);
      array.n_children = 1;
      array.children = &shared.child;
    }
    return &array;
  }

  /// Meanwhile it hands the worker the bytes that it needs of a remote file.
  json receive() {
    is_broken_ = true;
    json body = worker_->python->receive().body;
    for (std::string bytes; body.contains("read"); body = worker_->python->receive().body) {
      bytes.resize(body.at("read").get<size_t>());
      file_->seek(body.at("at").get<int64_t>());
      bytes.resize(file_->read(bytes));
      worker_->python->send({{"do", "take"}}, bytes);
    }
    is_broken_ = false;
    return body;
  }

  std::unique_ptr<Worker> worker_;
  std::unique_ptr<ReadableFile> file_;  // Null if the worker opens the file itself.
  bool is_broken_ = false;
  int64_t rows_ = 0;
  std::vector<TableColumn> columns_;
  std::vector<size_t> selected_;
  int next_slot_ = 0;
  int awaited_ = 0;
  std::deque<SharedArray> arrays_;
  RecordBatch batch_;
};

}  // namespace

std::unique_ptr<Table> open_parquet_table(FileSystem& file_system, const DataFile& file) {
  return std::make_unique<ParquetTable>(file_system, file);
}

}  // namespace scull
