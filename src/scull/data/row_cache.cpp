// A cache is a run of records, each a size, an XXH3 and that many bytes: first a stamp of the
// source, then a record per block, and last an empty one.

#include "scull/data/row_cache.h"

#include <array>

#include "scull/base/hash.h"
#include "scull/base/interruption.h"
#include "scull/base/log.h"
#include "scull/data/file_source.h"

namespace scull {
namespace {

/// Raise it when the records change, or what the same text is encoded to.
constexpr int kCacheVersion = 1;

/// Calls `move(pointer, count)` for each array of a block, after `size(container)` has told or set
/// how long it is. Writing and reading are both this one description.
template <typename Block, typename Archive>
void transfer(Block& block, Archive& archive) {
  for (auto* number : {&block.file, &block.lines_before, &block.lines, &block.first_idle_line,
                       &block.disk_bytes.begin, &block.disk_bytes.end, &block.rows.rows}) {
    archive.move(number, 1);
  }
  archive.size(block.row_lines);
  archive.move(block.row_lines.data(), block.row_lines.size());
  archive.size(block.bad_lines);
  for (auto& bad : block.bad_lines) {
    archive.move(&bad.line, 1);
    archive.size(bad.message);
    archive.move(bad.message.data(), bad.message.size());
  }
  archive.make_room(block);
  for (auto& column : block.rows.columns) {
    const size_t count = block.rows.rows * column.width;
    column.holds_ids ? archive.move(column.ids.data(), count)
                     : archive.move(column.numbers.data(), count);
  }
}

struct Writing {
  std::string& bytes;

  template <typename T>
  void move(const T* values, size_t count) {
    bytes.append(reinterpret_cast<const char*>(values), count * sizeof(T));
  }
  void size(const auto& container) {
    const uint64_t count = container.size();
    move(&count, 1);
  }
  void make_room(const ParsedBlock& /*block*/) {}
};

struct Reading {
  std::string_view bytes;

  static void require(bool holds) {
    if (!holds) fail("its contents do not add up");
  }
  template <typename T>
  void move(T* values, size_t count) {
    require(count <= bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(values), count * sizeof(T));
    bytes.remove_prefix(count * sizeof(T));
  }
  void size(auto& container) {
    uint64_t count = 0;
    move(&count, 1);
    require(count <= bytes.size());
    container.resize(count);
  }
  static void make_room(ParsedBlock& block) {
    require(block.rows.rows == std::ssize(block.row_lines));
    block.rows.make_room(block.rows.rows);
  }
};

/// Checksums cover only samples of large data, so the times of last change count too.
std::string stamp_of(FileSystem& file_system, const std::vector<DataFile>& files) {
  std::string stamp = fmt::format("scull rows {} {}\n", kCacheVersion, SCULL_VERSION);
  const std::vector<FileFingerprint> prints = fingerprint(file_system, files);
  for (size_t file = 0; file < files.size(); ++file) {
    stamp += fmt::format("{} {} {}\n", files[file].info.size, files[file].info.changed,
                         prints[file].checksum);
  }
  return stamp;
}

/// One name per source and encoding, so that a changed source replaces its old cache.
std::string path_of(const LoaderOptions& options) {
  std::string identity = fmt::format("{} {}", options.cache.encoding, options.is_training_data);
  for (const DataFile& file : options.files) {
    identity += '\0' + canonical_path(file.path);
    if (file.is_cut())
      identity += fmt::format(" {} {}", file.part.bytes.begin, file.part.bytes.end);
  }
  return join_path(options.cache.folder, ".scull-rows-" + Checksum::of(identity));
}

class CachedSource final : public BlockSource {
 public:
  CachedSource(FileSystem& file_system, ThreadTeam& team, const LoaderOptions& options)
      : file_system_(file_system),
        team_(team),
        options_(options),
        path_(path_of(options)),
        stamp_(stamp_of(file_system, options.files)),
        done_(options.start) {
    block_.rows = Batch(options.schema);
    attempt("read", [this] { open(); });
    if (!cached_) start_text();
  }

  ~CachedSource() override { drop_draft(); }
  CachedSource(const CachedSource&) = delete;
  CachedSource& operator=(const CachedSource&) = delete;

  const ParsedBlock* next() override {
    if (!text_) {
      bool has_block = false;
      if (attempt("read", [&] { has_block = read_block(); })) return has_block ? &block_ : nullptr;
      attempt("removed", [this] { file_system_.remove(path_); });
      start_text();
    }
    const ParsedBlock* block = text_->next();
    if (draft_ && !attempt("written", [&] { write_block(block); })) drop_draft();
    return block;
  }

 private:
  bool attempt(std::string_view verb, const auto& action) {
    try {
      action();
      return true;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      log::warn_once(fmt::format("the cache {} cannot be {}, so the text is parsed: {}", path_,
                                 verb, error.what()));
      return false;
    }
  }

  void open() {
    const std::optional<FileInfo> info = file_system_.info(path_);
    if (!info) return;
    unread_bytes_ = info->size;
    std::unique_ptr<ReadableFile> file = file_system_.open(path_);
    read_record(*file);
    if (record_ == stamp_) {
      cached_ = std::move(file);
    } else {
      log::info("the data has changed since {} was written", path_);
    }
  }

  void read_record(ReadableFile& file) {
    std::array<uint64_t, 2> header{};
    const size_t count = file.read({reinterpret_cast<char*>(header.data()), sizeof header});
    unread_bytes_ -= sizeof header;
    if (count < sizeof header || std::cmp_greater(header[0], unread_bytes_))
      fail("it is cut short");
    record_.resize(header[0]);
    unread_bytes_ -= static_cast<int64_t>(file.read(record_));
    if (xxh3(record_) != header[1]) fail("it is damaged");
  }

  bool read_block() {
    while (cached_) {
      read_record(*cached_);
      if (record_.empty()) break;
      Reading reading{record_};
      transfer(block_, reading);
      Reading::require(block_.file >= 0 && block_.file < std::ssize(options_.files));
      const std::pair end(block_.file, block_.lines_before + block_.lines);
      if (end <= std::pair(done_.file, done_.line)) continue;
      std::tie(done_.file, done_.line) = end;
      return true;
    }
    cached_.reset();
    return false;
  }

  void start_text() {
    text_ = make_file_source(file_system_, team_, options_, done_);
    if (done_.file > 0 || done_.line > 0) return;
    if (!attempt("written", [this] { start_draft(); })) drop_draft();
  }

  /// Whoever holds the lock owns the draft, so a killed run's is simply overwritten.
  void start_draft() {
    file_system_.make_folder(options_.cache.folder);
    lock_ = file_system_.try_lock(path_ + ".lock");
    if (!lock_) return;
    draft_ = file_system_.create(draft_path());
    record_ = stamp_;
    write_record();
  }

  std::string draft_path() const { return path_ + ".draft"; }

  void write_record() {
    const std::array<uint64_t, 2> header{record_.size(), xxh3(record_)};
    draft_->append({reinterpret_cast<const char*>(header.data()), sizeof header});
    draft_->append(record_);
  }

  void write_block(const ParsedBlock* block) {
    if (block != nullptr && !block->damage.empty()) return drop_draft();
    record_.clear();
    Writing writing{record_};
    if (block != nullptr) transfer(*block, writing);
    write_record();
    if (block != nullptr) return;
    // No sync: what a power cut spoils fails its checksum.
    draft_->close();
    file_system_.rename(draft_path(), path_);
    draft_.reset();
    lock_.reset();
    log::info("cached the encoded rows in {}", path_);
  }

  void drop_draft() noexcept {
    try {
      if (std::exchange(draft_, nullptr)) file_system_.remove(draft_path());
    } catch (const std::exception& error) {
      log::write("WARNING", error.what());
    }
    lock_.reset();
  }

  FileSystem& file_system_;
  ThreadTeam& team_;
  const LoaderOptions& options_;
  std::string path_;
  std::string stamp_;
  DataPosition done_;  // The end of the last block from the cache.
  std::string record_;

  std::unique_ptr<ReadableFile> cached_;
  int64_t unread_bytes_ = 0;
  ParsedBlock block_;

  std::unique_ptr<BlockSource> text_;
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<WritableFile> draft_;
};

}  // namespace

std::unique_ptr<BlockSource> make_cached_source(FileSystem& file_system, ThreadTeam& team,
                                                const LoaderOptions& options) {
  return std::make_unique<CachedSource>(file_system, team, options);
}

}  // namespace scull
