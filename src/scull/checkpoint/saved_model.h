#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scull/checkpoint/manifest.h"
#include "scull/store/store.h"

namespace scull {

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kWeightsFile = "weights.safetensors";
inline constexpr std::string_view kOptimizerFile = "optimizer.safetensors";
inline constexpr std::string_view kMetricsFile = "metrics.safetensors";

/// All that `write_saved_model` may write.
inline constexpr std::array kSavedModelFiles{kManifestFile, kWeightsFile, kOptimizerFile,
                                             kMetricsFile};
bool is_saved_model_file(std::string_view name);

/// Whether the folder passes for a saved model. Nothing in it is read.
bool has_manifest(FileSystem& file_system, const std::string& folder);

/// Writes the parts and then the manifest into a folder that exists, and syncs them all.
/// `metric_counters` is the state of the epoch's metrics, and is empty between epochs.
void write_saved_model(FileSystem& file_system, const std::string& folder, Manifest manifest,
                       const Store& store, const std::vector<int64_t>& metric_counters,
                       bool with_optimizer_state = true);

/// One saved folder. Whatever is read from it is verified, and damage is an `InputError` that names
/// the file and, where it can, the tensor. A delta reads as the whole model that it leads to. One
/// thread at a time may use it.
class SavedModel {
 public:
  SavedModel(FileSystem& file_system, std::string folder);
  /// For weights in another form, which `load` puts into a store. Such a model has no parts.
  SavedModel(std::string path, Manifest manifest, std::function<void(Store&)> load)
      : folder_(std::move(path)), manifest_(std::move(manifest)), load_(std::move(load)) {}

  const std::string& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  /// If the folder holds a delta.
  const std::optional<ParentLink>& parent() const { return parent_; }

  /// Identifies the weights: their names, shapes and bytes, and nothing else.
  std::string digest() const;

  /// Reads every byte of every part.
  void verify() const;

  /// By name, the rows of each hashed table, without the one for unseen ids.
  std::map<std::string, int64_t> resident_rows() const;

  /// The store must have exactly the saved names and shapes. The type may differ, and hashed tables
  /// get the saved ids. Load the weights first.
  void load_weights(Store& store) const;
  void load_optimizer_state(Store& store) const;
  /// For a store that the weights fit: why the optimiser's state does not, as a clause about that
  /// state ("it lacks ..."). Empty if it fits.
  std::string optimizer_misfit(const Store& store) const;
  std::vector<int64_t> metric_counters() const;

  /// For reading single tensors. The optimiser's file may have been removed, and is then null.
  SafetensorsReader& weights_file() const;
  SafetensorsReader* optimizer_file() const;
  std::map<std::string, SafetensorsReader, std::less<>>& parts() const { return parts_; }

 private:
  SafetensorsReader& part(std::string_view name) const;

  std::string folder_;
  Manifest manifest_;
  std::optional<ParentLink> parent_;
  std::function<void(Store&)> load_;
  // The parts that exist, opened at once. Reading moves their position in the file.
  mutable std::map<std::string, SafetensorsReader, std::less<>> parts_;
};

/// As `SavedModel::load_weights`, from a safetensors file that anything may have written.
void load_weights_file(FileSystem& file_system, const std::string& path, Store& store);

}  // namespace scull
