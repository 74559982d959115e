#include "scull/remote/any_file_system.h"

#include <unistd.h>

#include <algorithm>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/base/url.h"
#include "scull/remote/drafts.h"
#include "scull/remote/mount.h"
#include "scull/remote/s3_client.h"

namespace scull {
namespace {

using remote::HadoopAccount;
using remote::is_draft;
using remote::Mount;
using remote::ScratchFile;

bool is_s3(std::string_view url) { return scheme_of(url) == "s3" || scheme_of(url) == "s3a"; }

/// A table in memory has such a path, and no file system holds it.
bool is_remote(std::string_view path) { return is_url(path) && scheme_of(path) != "memory"; }

class DraftReader final : public ReadableFile {
 public:
  explicit DraftReader(std::shared_ptr<const ScratchFile> file) : file_(std::move(file)) {}

  size_t read(std::span<char> buffer) override {
    const size_t count = file_->read(position_, buffer);
    position_ += static_cast<int64_t>(count);
    return count;
  }
  void seek(int64_t offset) override { position_ = offset; }

 private:
  std::shared_ptr<const ScratchFile> file_;
  int64_t position_ = 0;
};

class ScratchWriter final : public WritableFile {
 public:
  ScratchWriter(std::shared_ptr<ScratchFile> file, std::function<void()> when_closed)
      : file_(std::move(file)), when_closed_(std::move(when_closed)) {}

  void append(std::string_view bytes) override { file_->append(bytes); }
  void sync() override {}
  void close() override { when_closed_(); }

 private:
  std::shared_ptr<ScratchFile> file_;
  std::function<void()> when_closed_;
};

class AnyFileSystem final : public FileSystem {
 public:
  std::optional<FileInfo> info(const std::string& path) override {
    if (!is_remote(path)) return local_.info(path);
    if (is_draft(path)) return drafts_.info(normal_url(path));
    const Place place = find(path);
    return place.mount->info(place.path);
  }

  std::vector<std::string> list(const std::string& folder) override {
    if (!is_remote(folder)) return local_.list(folder);
    if (is_draft(folder)) return drafts_.list(normal_url(folder));
    const Place place = find(folder);
    std::vector<std::string> names = place.mount->list(place.path);
    std::erase_if(names, is_draft);
    return names;
  }

  std::vector<std::string> glob(const std::string& pattern) override {
    if (!is_remote(pattern)) return local_.glob(pattern);
    const Place place = find(pattern);
    std::vector<std::string> paths = place.mount->glob(place.path);
    for (std::string& path : paths) path.insert(0, root_of(pattern));
    std::erase_if(paths, is_draft);
    return paths;
  }

  std::unique_ptr<ReadableFile> open(const std::string& path) override {
    if (!is_remote(path)) return local_.open(path);
    if (is_draft(path)) return std::make_unique<DraftReader>(drafts_.file(normal_url(path)));
    const Place place = find(path);
    return place.mount->open(place.path);
  }

  std::unique_ptr<WritableFile> create(const std::string& path) override {
    if (!is_remote(path)) return local_.create(path);
    const auto file = std::make_shared<ScratchFile>();
    if (is_draft(path)) {
      drafts_.add_file(normal_url(path), file);
      return std::make_unique<ScratchWriter>(file, [] {});
    }
    return std::make_unique<ScratchWriter>(
        file, [file, place = find(path)] { place.mount->put_file(*file, place.path); });
  }

  void make_folder(const std::string& folder) override {
    if (!is_remote(folder)) return local_.make_folder(folder);
    if (is_draft(folder)) return drafts_.add_folder(normal_url(folder));
    const Place place = find(folder);
    place.mount->make_folder(place.path);
  }

  void rename(const std::string& from, const std::string& to) override {
    if (!is_remote(from) && !is_remote(to)) return local_.rename(from, to);
    SCULL_ASSERT(is_remote(from) && is_remote(to) && root_of(from) == root_of(to));
    if (is_draft(from)) return move_draft(normal_url(from), normal_url(to));
    const Place place = find(from);
    if (!is_draft(to)) return place.mount->move(place.path, find(to).path);
    place.mount->remove(place.path);
    drafts_.add_folder(normal_url(to));
  }

  void remove(const std::string& path) override {
    if (!is_remote(path)) return local_.remove(path);
    if (is_draft(path)) return drafts_.remove(normal_url(path));
    if (is_folder(path) && !list(path).empty()) fail("cannot remove {}: it is not empty", path);
    const Place place = find(path);
    place.mount->remove(place.path);
  }

  void sync_folder(const std::string& folder) override {
    if (!is_remote(folder)) local_.sync_folder(folder);
  }

  std::unique_ptr<FileLock> try_lock(const std::string& path) override {
    if (!is_remote(path)) return local_.try_lock(path);
    if (is_draft(path)) return std::make_unique<FileLock>();  // No other process can see it.
    const Place place = find(path);
    return place.mount->try_lock(place.path);
  }

  void use(HadoopAccounts accounts) {
    const std::scoped_lock lock(mutex_);
    accounts_ = std::move(accounts);
  }

  void forget() {
    std::vector<std::shared_ptr<Mount>> all;
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& entry : own_mounts()) all.push_back(entry.second);
    }
    for (const std::shared_ptr<Mount>& mount : all) mount->forget();
  }

 private:
  using Mounts = std::map<std::pair<std::string, HadoopAccount>, std::shared_ptr<Mount>>;

  struct Place {
    std::shared_ptr<Mount> mount;
    std::string path;
  };

  /// A forked child must not use its parent's processes and copies.
  Mounts& own_mounts() { return mounts_[getpid()]; }

  HadoopAccount account_for(const std::string& url) const {
    const bool is_model = std::ranges::any_of(accounts_.model_folders, [&](const auto& folder) {
      return is_url(folder) && remote::is_within(url, normal_url(folder));
    });
    HadoopAccount account = is_model ? accounts_.of_models : accounts_.of_data;
    if (account.file_system.empty()) account.file_system = environment_value("SCULL_FS_NAME");
    if (account.ugi.empty()) account.ugi = environment_value("SCULL_FS_UGI");
    check_url(account.file_system, "the name of the file system");
    return account;
  }

  Place find(const std::string& given) {
    check_url(given, "a path");
    const std::string url = normal_url(given);
    const std::string root(root_of(url));
    const std::scoped_lock lock(mutex_);
    const HadoopAccount account = is_s3(url) ? HadoopAccount() : account_for(url);
    std::shared_ptr<Mount>& mount = own_mounts()[{root, account}];
    if (!mount) {
      mount = std::make_shared<Mount>(root, [root, account] {
        return is_s3(root) ? remote::make_s3_client(root)
                           : remote::make_hadoop_client(root, account);
      });
    }
    return {mount, url.ends_with('/') ? "" : url.substr(root.size())};
  }

  void move_draft(const std::string& from, const std::string& to) {
    if (is_draft(to)) {
      drafts_.add_file(to, drafts_.file(from));
    } else if (const Place place = find(to); !is_folder(from)) {
      place.mount->put_file(*drafts_.file(from), place.path);
    } else {
      remote::FolderContents files;
      for (const std::string& name : drafts_.list(from))
        files[name] = drafts_.file(join_path(from, name));
      place.mount->put_folder(files, place.path);
    }
    drafts_.remove(from);
  }

  FileSystem& local_ = local_file_system();
  remote::Drafts drafts_;
  std::mutex mutex_;
  HadoopAccounts accounts_;
  std::map<pid_t, Mounts> mounts_;
};

/// Never destroyed, since a forked child would end its parent's processes. They end with their own.
AnyFileSystem& instance() {
  static auto* const kInstance = new AnyFileSystem;
  return *kInstance;
}

}  // namespace

FileSystem& any_file_system() { return instance(); }

void forget_remote_files() { instance().forget(); }

void use_hadoop_accounts(HadoopAccounts accounts) { instance().use(std::move(accounts)); }

void check_url(std::string_view path, std::string_view where) {
  if (!is_remote(path)) return;
  const std::string_view scheme = scheme_of(path);
  const std::string_view authority = root_of(path).substr(scheme.size() + 1);
  // A secret may hold a slash, so what follows a colon must be a port.
  const size_t colon = authority.rfind(':');
  const bool has_secret = colon != std::string_view::npos && !authority.ends_with(']') &&
                          (is_s3(path) || !parse_integer(authority.substr(colon + 1)));
  if (has_secret || authority.find('@') != std::string_view::npos) {
    fail("{} starts with {}:// and then has credentials, which logs would repeat. Put them in {}",
         where, scheme,
         is_s3(path) ? "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server's address in "
                       "AWS_ENDPOINT_URL"
                     : "runner.fs_ugi");
  }
  if (!is_s3(path) && scheme != "hdfs" && scheme != "afs") {
    fail("{} starts with {}://, and Scull reads local paths, s3://, hdfs: and afs:", where, scheme);
  }
  if (is_s3(path) && authority == "//") fail("{} names no bucket. Write s3://BUCKET/KEY", where);
}

}  // namespace scull
