#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "scull/base/stopwatch.h"
#include "scull/checkpoint/published.h"
#include "scull/serve/endpoint.h"

namespace scull::serve {

/// Each has a name of its own.
enum class Role : uint8_t { kScoring, kRetrieval };

/// A publication in memory, verified and warm.
struct Version {
  Publication source;
  std::string digest;
  /// In seconds since 1970: when its manifest got there.
  double arrival = 0;
  std::unique_ptr<ResidentModel> resident;
  std::unique_ptr<retrieval::ItemIndex> index;
  std::array<std::unique_ptr<Endpoint>, 2> endpoints;

  Endpoint& endpoint(Role role) const { return *endpoints[static_cast<size_t>(role)]; }
};

/// The versions of one MODEL that are being served. One thread at a time may change it, and any may
/// read it. A request keeps its version alive, so a swap waits for no one.
class WatchedModel {
 public:
  /// All three must outlive it.
  WatchedModel(FileSystem& file_system, const ModelSource& source, const ServeOptions& options);

  Usage& usage(Role role) { return usages_[static_cast<size_t>(role)]; }

  /// Throws if there is no such folder, or if something is published and nothing can be served.
  void start();
  /// Swaps the newest good publication in, unless that is done. It logs what is wrong.
  void look();
  /// Frees replaced versions that no request uses any more. Returns whether there were any.
  bool release_retired();

  /// The newest first; none until something is published.
  std::vector<std::shared_ptr<const Version>> versions() const;
  void report(MetricsPage& page) const;

 private:
  struct Rejection {
    std::string stamp;
    std::string reason;
    Stopwatch age;
  };

  std::vector<Publication> publications();
  void take_newest_of(const std::vector<Publication>& publications);
  bool try_to_serve(const Publication& publication);
  std::shared_ptr<const Version> load(const Publication& publication);
  void swap_in(std::shared_ptr<const Version> version);

  FileSystem& file_system_;
  const ModelSource& source_;
  const ServeOptions& options_;
  std::array<Usage, 2> usages_;
  std::map<std::string, Rejection> rejected_;  // By name.
  std::string last_trouble_;
  std::vector<std::shared_ptr<const Version>> retired_;
  std::atomic<int64_t> loads_;
  std::atomic<int64_t> rejections_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const Version>> versions_;  // Guarded by `mutex_`.
};

}  // namespace scull::serve
