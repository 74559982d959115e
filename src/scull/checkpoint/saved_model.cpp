#include "scull/checkpoint/saved_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/checkpoint/delta.h"
#include "scull/checkpoint/store_tensors.h"
#include "scull/store/tensor_names.h"

namespace scull {
namespace {

const std::string kCountersTensor = "counters";

/// A model that was cut for inference has fewer weights than the store that trained it.
std::vector<TensorInfo> weights_of(const Model& model, const Store& store) {
  std::set<std::string> names;
  for (const Weight& weight : model.graph.weights()) {
    names.insert({weight.name, resident_tensors(weight.name).keys});
  }
  std::vector<TensorInfo> tensors = tensors_of(store, false);
  std::erase_if(tensors, [&](const TensorInfo& tensor) { return !names.contains(tensor.name); });
  return tensors;
}

}  // namespace

bool is_saved_model_file(std::string_view name) {
  return std::ranges::count(kSavedModelFiles, name) > 0;
}

bool has_manifest(FileSystem& file_system, const std::string& folder) {
  return file_system.info(join_path(folder, kManifestFile)).has_value();
}

void write_saved_model(FileSystem& file_system, const std::string& folder, Manifest manifest,
                       const Store& store, const std::vector<int64_t>& metric_counters,
                       bool with_optimizer_state) {
  manifest.parts.clear();
  const auto write_part = [&](std::string_view name, const std::vector<TensorInfo>& tensors,
                              const RowSource& source) {
    manifest.parts.emplace(
        name, write_safetensors(file_system, join_path(folder, name), tensors, source));
  };
  const RowSource from_store = [&](const TensorInfo& tensor, Range rows, void* out) {
    store.read(tensor.name, rows, out);
  };
  write_part(kWeightsFile,
             with_optimizer_state ? tensors_of(store, false) : weights_of(manifest.model, store),
             from_store);
  if (with_optimizer_state) write_part(kOptimizerFile, tensors_of(store, true), from_store);
  if (!metric_counters.empty()) {
    write_part(kMetricsFile, {{kCountersTensor, DType::kInt64, {std::ssize(metric_counters)}}},
               [&](const TensorInfo&, Range rows, void* out) {
                 std::copy_n(&metric_counters[rows.begin], rows.size(), static_cast<int64_t*>(out));
               });
  }
  file_system.write_all(join_path(folder, kManifestFile), serialize(manifest));
  file_system.sync_folder(folder);
}

SavedModel::SavedModel(FileSystem& file_system, std::string folder) : folder_(std::move(folder)) {
  const std::string path = join_path(folder_, kManifestFile);
  manifest_ = parse_manifest(file_system.read_all(path), path);
  parent_ = manifest_.parent;
  if (parent_) {
    parts_.emplace(kWeightsFile, apply_deltas(file_system, folder_, manifest_));
    return;
  }
  for (const auto& [name, checksums] : manifest_.parts) {
    const std::string part_path = join_path(folder_, name);
    if (file_system.info(part_path)) parts_.try_emplace(name, file_system, part_path, checksums);
  }
}

SafetensorsReader& SavedModel::part(std::string_view name) const {
  const auto found = parts_.find(name);
  if (found == parts_.end()) fail("{} is missing", join_path(folder_, name));
  return found->second;
}

SafetensorsReader& SavedModel::weights_file() const { return part(kWeightsFile); }

SafetensorsReader* SavedModel::optimizer_file() const {
  return parts_.contains(kOptimizerFile) ? &part(kOptimizerFile) : nullptr;
}

std::map<std::string, int64_t> SavedModel::resident_rows() const {
  std::map<std::string, int64_t> rows;
  for (const Weight& weight : manifest_.model.graph.weights()) {
    if (weight.growth) rows[weight.name] = weights_file().tensor(weight.name).shape[0] - 1;
  }
  return rows;
}

std::string SavedModel::digest() const {
  const auto weights = manifest_.parts.find(std::string(kWeightsFile));
  if (weights == manifest_.parts.end()) fail("{} was saved without {}", folder_, kWeightsFile);
  std::map<std::string, std::string> shapes;  // A hashed table's keys have none.
  for (const Weight& weight : manifest_.model.graph.weights()) {
    shapes[weight.name] = to_string(weight.shape);
  }
  std::string description;
  for (const auto& [name, checksum] : weights->second.tensors) {
    description += fmt::format("{} {} {}\n", name, shapes[name], checksum);
  }
  return sha256_hex(description).substr(0, 32);
}

void SavedModel::verify() const {
  for (const auto& listed : manifest_.parts) part(listed.first).verify();
}

void SavedModel::load_weights(Store& store) const {
  if (load_) return load_(store);
  load_tensors(part(kWeightsFile), store, false);
}

void SavedModel::load_optimizer_state(Store& store) const {
  load_tensors(part(kOptimizerFile), store, true);
}

std::string SavedModel::optimizer_misfit(const Store& store) const {
  const SafetensorsReader* file = optimizer_file();
  if (file == nullptr) return fmt::format("there is no {}", kOptimizerFile);
  return scull::optimizer_misfit(*file, store);
}

std::vector<int64_t> SavedModel::metric_counters() const {
  SafetensorsReader& reader = part(kMetricsFile);
  const auto tensor = reader.tensors().find(kCountersTensor);
  if (tensor == reader.tensors().end() || tensor->second.dtype != DType::kInt64) {
    fail("{} has no counters", reader.path());
  }
  std::vector<int64_t> counters;
  reader.read(kCountersTensor, [&](Range rows, const void* values) {
    std::copy_n(static_cast<const int64_t*>(values), rows.size(), std::back_inserter(counters));
  });
  return counters;
}

void load_weights_file(FileSystem& file_system, const std::string& path, Store& store) {
  SafetensorsReader reader(file_system, path, std::nullopt);
  load_tensors(reader, store, false);
}

}  // namespace scull
