#include "scull/base/file_system.h"

#include <array>
#include <filesystem>

#include "scull/base/url.h"

namespace scull {

bool FileSystem::is_file(const std::string& path) {
  const std::optional<FileInfo> found = info(path);
  return found && found->kind == FileInfo::Kind::kFile;
}

bool FileSystem::is_folder(const std::string& path) {
  const std::optional<FileInfo> found = info(path);
  return found && found->kind == FileInfo::Kind::kFolder;
}

std::string FileSystem::read_all(const std::string& path) {
  const std::unique_ptr<ReadableFile> file = open(path);
  std::string bytes;
  std::array<char, 16384> chunk{};
  while (const size_t count = file->read(chunk)) bytes.append(chunk.data(), count);
  return bytes;
}

void FileSystem::write_all(const std::string& path, std::string_view bytes) {
  const std::unique_ptr<WritableFile> file = create(path);
  file->append(bytes);
  file->sync();
  file->close();
}

std::string join_path(std::string_view folder, std::string_view name) {
  if (is_url(name)) return std::string(name);
  return std::filesystem::path(folder) / name;
}

std::string parent_path(std::string_view path) {
  const std::string_view root = is_url(path) ? root_of(path) : "";
  return std::string(root) + std::filesystem::path(path.substr(root.size())).parent_path().string();
}

std::string base_name(std::string_view path) { return std::filesystem::path(path).filename(); }

std::string canonical_path(std::string_view path) {
  if (is_url(path)) return normal_url(path);
  std::error_code unreadable;
  const std::filesystem::path absolute = std::filesystem::current_path(unreadable) / path;
  std::filesystem::path resolved = std::filesystem::weakly_canonical(absolute, unreadable);
  if (unreadable) resolved = absolute.lexically_normal();
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

}  // namespace scull
