// Scull's end of python/scull/_workers/reader.py.

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "scull/base/error.h"
#include "scull/base/stopwatch.h"
#include "scull/data/readers/lane.h"
#include "scull/data/readers/packed_samples.h"
#include "scull/process/python.h"
#include "scull/process/shared_memory.h"

namespace scull {
namespace {

using nlohmann::json;

constexpr int kMemoryDescriptor = 6;
/// The memory starts with the number of the file that the reader opened last.
constexpr size_t kFirstSampleByte = sizeof(uint64_t);

std::string_view name_of(UserReader::Protocol protocol) {
  if (protocol == UserReader::Protocol::kDataset) return "dataset";
  return protocol == UserReader::Protocol::kClass18 ? "class" : "generator";
}

class PythonLane final : public Lane {
 public:
  explicit PythonLane(const LaneSetup& setup)
      : setup_(setup),
        files_(setup.options.files),
        memory_("scull-reader-samples", kFirstSampleByte),
        worker_("reader", setup.reader().name, process_options()) {
    const UserReader& reader = setup.reader();
    std::string paths = reader.script;
    for (const DataFile& file : files_) {
      paths += '\0';
      paths += file.path == kStandardStream ? "/dev/stdin" : copies().local_path(file.path);
    }
    const ReaderRecord record = setup.options.reader.record.value_or(ReaderRecord());
    worker_.send({{"protocol", name_of(reader.protocol)},
                  {"class_name", reader.class_name.value_or(record.class_name)},
                  {"arguments", reader.arguments},
                  {"seed", reader.seed}},
                 paths);
    receive();
  }

  void start(Portion portion) override {
    portion_ = std::move(portion);
    const bool has_all = portion_.kind == Portion::Kind::kAllFiles;
    if (has_all) {
      for (const DataFile& file : files_) fetch(file);
    } else if (portion_.kind == Portion::Kind::kFile) {
      fetch(files_[portion_.file]);
    }
    request_ = {{"kind", portion_.kind == Portion::Kind::kLines ? "lines" : "files"},
                {"file", portion_.file},
                {"file_count", has_all ? files_.size() : 1},
                {"first_line", portion_.first_line},
                {"seed", setup_.seed_of(portion_)},
                {"works_ahead", setup_.works_ahead}};
  }

  Reach read(SampleSink& sink) override {
    const json reply = naming_the_file([&] {
      worker_.send(std::exchange(request_, json::object()), std::exchange(portion_.lines, {}),
                   setup_.options.reader.loader.timeout_seconds);
      return receive();
    });
    const std::string_view bytes = memory_.view(kFirstSampleByte + reply.at("bytes").get<size_t>());
    unpack_samples(reply.at("runs"), bytes.substr(kFirstSampleByte), sink);

    Reach reach{reply.at("is_last").get<bool>(), portion_.disk_bytes.end};
    const size_t file = current_file();
    if (portion_.kind == Portion::Kind::kAllFiles && files_.size() > 1) {
      reach.file = files_[file].path;
    }
    if (reach.is_last || portion_.kind == Portion::Kind::kLines) return reach;
    reach.disk_bytes = portion_.disk_bytes.begin + reply.at("file_position").get<int64_t>();
    for (size_t done = portion_.file; done < file; ++done) {
      reach.disk_bytes += files_[done].info.size;
    }
    return reach;
  }

  UserReader::Habits probe(const std::vector<int64_t>& files) {
    portion_ = {.file = files[0]};
    if (setup_.reader().protocol == UserReader::Protocol::kDataset) {
      portion_.kind = Portion::Kind::kAllFiles;
      for (const int64_t file : files) fetch(files_[file]);
    } else if (!files_[files[0]].is_stream()) {  // What a look takes from a stream would be lost.
      Portions portions(setup_.file_system, files_, Portion::Kind::kLines, files[0]);
      portion_ = portions.next().value_or(portion_);
    }
    const json reply = naming_the_file([&] {
      worker_.send({{"kind", "probe"}, {"files", files}}, portion_.lines);
      json message;
      while (message.empty()) message = receive();  // The others only show that it is at work.
      return message;
    });
    return {reply.at("takes_files").get<bool>(), reply.at("obstacle").get<std::string>(),
            reply.at("making_seconds").get<double>()};
  }

 private:
  NamedCopies& copies() const { return setup_.reader().memory.copies; }

  void fetch(const DataFile& file) const {
    copies().fetch(setup_.file_system, file.path, [this] { setup_.check_not_cancelled(); });
  }

  Subprocess::Options process_options() {
    Subprocess::Options options = setup_.process_options(config_);
    options.descriptors[kMemoryDescriptor] = memory_.descriptor();
    if (std::ranges::any_of(files_, &DataFile::is_stream))
      options.descriptors[STDIN_FILENO] = STDIN_FILENO;
    return options;
  }

  size_t current_file() {
    if (portion_.kind != Portion::Kind::kAllFiles) return portion_.file;
    uint64_t file = 0;
    std::memcpy(&file, memory_.view(sizeof file).data(), sizeof file);
    return std::min<size_t>(file, files_.size() - 1);
  }

  json naming_the_file(const std::function<json()>& exchange) {
    try {
      return exchange();
    } catch (const InputError& error) {
      fail("{}: {}", files_[current_file()].path, error.what());
    }
  }

  json receive() {
    const Stopwatch silence;
    while (!worker_.has_news(LaneSetup::kLookSeconds)) {
      setup_.check_not_cancelled();
      if (silence.seconds() < setup_.options.reader.loader.timeout_seconds) continue;
      fail("{} {}", setup_.reader().name, setup_.report_hang(worker_.process()));
    }
    return worker_.receive().body;
  }

  const LaneSetup& setup_;
  const std::vector<DataFile>& files_;
  Descriptor config_;
  SharedMemory memory_;
  PythonWorker worker_;
  Portion portion_;
  json request_;  // Empty once the portion has begun.
};

}  // namespace

std::unique_ptr<Lane> make_python_lane(const LaneSetup& setup) {
  return std::make_unique<PythonLane>(setup);
}

UserReader::Habits probe_reader(const LaneSetup& setup, const std::vector<int64_t>& files) {
  return PythonLane(setup).probe(files);
}

}  // namespace scull
