#include "scull/serve/watched_model.h"

#include <algorithm>
#include <chrono>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/retrieval/tower.h"

namespace scull::serve {
namespace {

constexpr MetricsPage::Family kAge{"scull_model_age_seconds", "gauge",
                                   "Since the newest version's files were written."};
constexpr MetricsPage::Family kVersionInfo{"scull_model_info", "gauge", "The versions in memory."};
constexpr MetricsPage::Family kLoads{"scull_versions_loaded_total", "counter",
                                     "Versions that were swapped in."};
constexpr MetricsPage::Family kRejections{"scull_versions_rejected_total", "counter",
                                          "Times that a version was found unfit."};

/// A lack of memory or a failing disk may pass, with no change in the files.
constexpr double kRetrySeconds = 60;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

WatchedModel::WatchedModel(FileSystem& file_system, const ModelSource& source,
                           const ServeOptions& options)
    : file_system_(file_system), source_(source), options_(options) {}

std::vector<Publication> WatchedModel::publications() {
  std::vector<Publication> found = list_publications(file_system_, source_.path);
  if (source_.index.empty()) return found;
  const std::string of_index = stamp_of_file(file_system_, source_.index);
  for (Publication& publication : found) publication.stamp += of_index;
  return found;
}

void WatchedModel::start() {
  if (!file_system_.is_folder(source_.path)) {
    if (file_system_.info(source_.path)) {
      fail("{} is a file, and the server takes the folder of a saved model or of a run{}",
           source_.path,
           source_.path.ends_with(".onnx") ? ". Name the one that it was exported from" : "");
    }
    fail("{}: there is no such folder, of a saved model or of a run", source_.path);
  }
  const std::vector<Publication> found = publications();
  if (found.empty()) {
    return log::warn(
        "nothing is published in {} yet, so {} is not ready. A run publishes its best model when "
        "it finishes; to serve an epoch before that, name the epoch's folder",
        source_.path, source_.name);
  }
  take_newest_of(found);
  if (versions().empty()) throw InputError(rejected_.at(found[0].name).reason);
}

void WatchedModel::look() {
  try {
    const std::vector<Publication> found = publications();
    std::erase_if(rejected_, [&](const auto& entry) {
      return std::ranges::count(found, entry.first, &Publication::name) == 0;
    });
    take_newest_of(found);
    last_trouble_.clear();
  } catch (const std::exception& error) {
    if (std::exchange(last_trouble_, error.what()) == error.what()) return;
    log::warn("{}: cannot look for new versions: {}", source_.name, error.what());
  }
}

void WatchedModel::take_newest_of(const std::vector<Publication>& publications) {
  const std::vector<std::shared_ptr<const Version>> served = versions();
  for (const Publication& publication : publications) {
    const bool is_served = !served.empty() && served[0]->source.name == publication.name;
    if (is_served && served[0]->source.stamp == publication.stamp) return;
    // Whatever has become of its files, the version in memory is better than an older one.
    if (try_to_serve(publication) || is_served) return;
  }
}

bool WatchedModel::try_to_serve(const Publication& publication) {
  Rejection& earlier = rejected_[publication.name];
  if (earlier.stamp == publication.stamp && earlier.age.seconds() < kRetrySeconds) return false;
  try {
    swap_in(load(publication));
    rejected_.erase(publication.name);
    return true;
  } catch (const std::exception& error) {
    if (earlier.reason != error.what()) {
      ++rejections_;
      log::warn("{}: version {} is not served: {}", source_.name, quote(publication.name),
                error.what());
    }
    earlier = {publication.stamp, error.what()};
    return false;
  }
}

std::shared_ptr<const Version> WatchedModel::load(const Publication& publication) {
  auto version = std::make_shared<Version>();
  version->source = publication;
  const std::optional<FileInfo> manifest =
      file_system_.info(join_path(publication.folder, kManifestFile));
  version->arrival = manifest && manifest->changed != 0
                         ? 1e-9 * static_cast<double>(manifest->changed)
                         : seconds_since_1970();
  const SavedModel saved(file_system_, publication.folder);
  version->digest = saved.digest();
  if (!publication.digest.empty() && publication.digest != version->digest) {
    fail("{} is not the model that its run has finished with", publication.folder);
  }
  if (!source_.index.empty()) {
    retrieval::check_has_towers(saved.manifest().model);
    version->index =
        std::make_unique<retrieval::ItemIndex>(file_system_, source_.index, version->digest);
  }
  // The weights are verified as they are loaded. The other parts may have been left out.
  for (auto& [name, part] : saved.parts()) {
    if (name != kWeightsFile) part.verify();
  }
  version->resident = std::make_unique<ResidentModel>(saved);
  version->endpoints[0] =
      std::make_unique<Endpoint>(*version->resident, nullptr, usage(Role::kScoring), options_);
  if (version->index) {
    version->endpoints[1] = std::make_unique<Endpoint>(*version->resident, version->index.get(),
                                                       usage(Role::kRetrieval), options_);
  }
  return version;
}

void WatchedModel::swap_in(std::shared_ptr<const Version> version) {
  std::vector<std::shared_ptr<const Version>> kept{std::move(version)};
  const Version& newest = *kept[0];
  for (std::shared_ptr<const Version>& older : versions()) {
    const bool stays =
        older->source.name != newest.source.name && std::ssize(kept) < options_.kept_versions;
    (stays ? kept : retired_).push_back(std::move(older));
  }
  {
    const std::scoped_lock lock(mutex_);
    versions_ = kept;
  }
  ++loads_;
  log::info("{}: serving version {}, with the digest {}", source_.name, quote(newest.source.name),
            newest.digest);
}

bool WatchedModel::release_retired() {
  return std::erase_if(retired_, [](const auto& version) { return version.use_count() == 1; }) > 0;
}

std::vector<std::shared_ptr<const Version>> WatchedModel::versions() const {
  const std::scoped_lock lock(mutex_);
  return versions_;
}

void WatchedModel::report(MetricsPage& page) const {
  const MetricsPage::Labels named{{"model", source_.name}};
  page.add(kLoads, named, static_cast<double>(loads_));
  page.add(kRejections, named, static_cast<double>(rejections_));
  const std::vector<std::shared_ptr<const Version>> served = versions();
  if (!served.empty()) page.add(kAge, named, seconds_since_1970() - served[0]->arrival);
  for (const std::shared_ptr<const Version>& version : served) {
    page.add(kVersionInfo,
             {named[0], {"version", version->source.name}, {"digest", version->digest}}, 1);
  }
}

}  // namespace scull::serve
