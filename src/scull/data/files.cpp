#include "scull/data/files.h"

#include <algorithm>
#include <set>

#include "scull/base/buffer.h"
#include "scull/base/error.h"
#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/data/memory_tables.h"
#include "scull/data/spark_folders.h"

namespace scull {
namespace {

/// What macOS, Hadoop, Git and editors leave beside data. Any other hidden file is data, as it is
/// to PaddleRec.
bool is_litter(std::string_view name) {
  if (!name.starts_with('.'))
    return name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata";
  return name == ".DS_Store" || name.starts_with("._") || name.starts_with(".git") ||
         name.starts_with(".scull-") || name.ends_with(".crc") || name.ends_with(".swp") ||
         name.ends_with(".draft");
}

/// What a run that saves into its data folder leaves there.
bool is_run_output(std::string_view name) {
  return name == "report.html" || name == "events.out.tfevents.scull";
}

bool holds_run(FileSystem& file_system, const std::string& folder) {
  return file_system.info(join_path(folder, kRunLockFile)).has_value();
}

FileInfo info_of_listed(FileSystem& file_system, const std::string& path) {
  const std::optional<FileInfo> info = file_system.info(path);
  if (!info) fail("{}: this link leads nowhere. Mend it or remove it", path);
  return *info;
}

void add_folder(FileSystem& file_system, const std::string& folder, std::vector<DataFile>& files) {
  const bool has_run = holds_run(file_system, folder);
  const size_t files_before = files.size();
  std::vector<std::string> inner_folders;
  for (const std::string& name : file_system.list(folder)) {
    if (is_litter(name) || (has_run && is_run_output(name))) continue;
    const std::string path = join_path(folder, name);
    const FileInfo info = info_of_listed(file_system, path);
    if (info.kind != FileInfo::Kind::kFolder) {
      files.push_back({path, info});
    } else if (!name.starts_with('.')) {
      inner_folders.push_back(path);
    }
  }
  const bool has_own_data = std::ranges::any_of(
      std::span(files).subspan(files_before),
      [](const DataFile& file) { return !base_name(file.path).starts_with('_'); });
  for (const std::string& path : inner_folders) {
    if (!has_own_data && is_partition(base_name(path))) {
      add_folder(file_system, path, files);
    } else {
      log::warn("{} is a folder and is not read. A glob such as {} would read it", path,
                join_path(folder, "*"));
    }
  }
}

/// `above` holds the folders that lead to this one.
void walk_folder(FileSystem& file_system, const std::string& folder, std::vector<DataFile>& files,
                 std::set<std::string> above) {
  if (!above.insert(canonical_path(folder)).second) {
    fail("{}: this link leads in a circle. Remove it", folder);
  }
  for (const std::string& name : file_system.list(folder)) {
    if (name.starts_with('.') || is_litter(name)) continue;
    const std::string path = join_path(folder, name);
    const FileInfo info = info_of_listed(file_system, path);
    if (info.kind != FileInfo::Kind::kFolder) {
      files.push_back({path, info});
    } else if (!holds_run(file_system, path)) {  // A run's output is no data.
      walk_folder(file_system, path, files, above);
    }
  }
}

template <typename AddFolder>
std::vector<DataFile> files_of(FileSystem& file_system, const std::string& pattern,
                               const AddFolder& add) {
  if (is_memory_table(pattern)) return {{pattern, {}}};
  const std::vector<std::string> paths =
      file_system.info(pattern) ? std::vector{pattern} : file_system.glob(pattern);
  if (paths.empty()) fail("{}: no such file or folder", pattern);
  std::vector<DataFile> files;
  for (const std::string& path : paths) {
    const FileInfo info = info_of_listed(file_system, path);
    if (info.kind == FileInfo::Kind::kFolder) {
      add(path, files);
    } else {
      files.push_back({path, info});
    }
  }
  drop_side_files(files);
  if (files.empty()) fail("{}: the folder is empty; it holds no data files", pattern);
  return files;
}

}  // namespace

int64_t bytes_to_read(std::span<const DataFile> files, size_t end) {
  int64_t bytes = 0;
  for (const DataFile& file : files.first(std::min(end, files.size())))
    bytes += file.bytes_to_read();
  return bytes;
}

std::vector<DataFile> find_data_files(FileSystem& file_system, const std::string& pattern) {
  return files_of(file_system, pattern,
                  [&](const std::string& folder, std::vector<DataFile>& files) {
                    add_folder(file_system, folder, files);
                  });
}

std::vector<DataFile> folder_data_files(FileSystem& file_system, const std::string& folder) {
  std::vector<DataFile> files;
  add_folder(file_system, folder, files);
  drop_side_files(files);
  return files;
}

std::vector<DataFile> walk_data_files(FileSystem& file_system, const std::string& pattern) {
  std::vector<DataFile> all =
      files_of(file_system, pattern, [&](const std::string& folder, std::vector<DataFile>& files) {
        walk_folder(file_system, folder, files, {});
      });
  std::ranges::sort(all, {}, &DataFile::path);
  return all;
}

std::vector<FileFingerprint> fingerprint(FileSystem& file_system,
                                         const std::vector<DataFile>& files) {
  constexpr int64_t kBudget = 1'000'000'000;
  constexpr int64_t kSample = 256 << 10;
  int64_t total = 0;
  for (const DataFile& file : files) total += file.info.size;
  const int64_t stride = kSample * std::max<int64_t>(ceil_div(total, kBudget), 1);

  std::vector<FileFingerprint> fingerprints;
  std::vector<char> sample(kSample);
  for (const DataFile& file : files) {
    if (is_memory_table(file.path)) {
      fingerprints.push_back(
          {"a table in memory", 0, Checksum::of(memory_table(file.path)->fingerprint)});
      continue;
    }
    const std::unique_ptr<ReadableFile> stream = file_system.open(file.path);
    Checksum checksum;
    if (has_parquet_name(file.path)) {
      for (const Partition& partition : partitions_of(file.path))
        checksum.add(partition.value + '/');
    }
    for (int64_t offset = 0; offset < file.info.size; offset += stride) {
      stream->seek(offset);
      checksum.add({sample.data(), stream->read(sample)});
    }
    fingerprints.push_back({base_name(file.path), file.info.size, checksum.hex()});
  }
  return fingerprints;
}

}  // namespace scull
