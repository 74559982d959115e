#include "scull/checkpoint/delta.h"

#include <algorithm>
#include <cstring>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/checkpoint/day_folders.h"
#include "scull/checkpoint/saved_model.h"
#include "scull/checkpoint/store_tensors.h"
#include "scull/process/scratch_folder.h"
#include "scull/store/tensor_names.h"

namespace scull {
namespace {

/// One model's weights, which are opened only while they are read: a chain may be long.
struct ChainLink {
  std::string path;
  PartChecksums checksums;
};

/// From the delta back to the whole model.
std::vector<ChainLink> chain_of(FileSystem& file_system, const std::string& folder,
                                Manifest manifest) {
  const std::string run = parent_path(parent_path(canonical_path(folder)));
  std::vector<ChainLink> chain;
  for (std::string path = canonical_path(folder);;) {
    const auto part = manifest.parts.find(std::string(kWeightsFile));
    if (part == manifest.parts.end()) fail("{} was saved without {}", path, kWeightsFile);
    chain.push_back({join_path(path, kWeightsFile), part->second});
    if (!manifest.parent) return chain;
    const ParentLink link = *manifest.parent;
    if (!DayId::parse(link.name) || path != join_path(run, link.child)) {
      fail("{} holds the delta that was saved as {}, and it is of use only under that name", path,
           quote(link.child));
    }
    const std::string parent = join_path(run, link.name);
    const std::string manifest_path = join_path(parent, kManifestFile);
    if (!file_system.info(manifest_path))
      fail("{} is a delta on {}, which is missing", path, parent);
    const std::string text = file_system.read_all(manifest_path);
    if (Checksum::of(text) != link.checksum) {
      fail("{} is a delta on another model than the one that is now in {}", path, parent);
    }
    manifest = parse_manifest(text, manifest_path);
    path = parent;
  }
}

std::string bytes_of(SafetensorsReader& file, const std::string& tensor) {
  const TensorInfo& info = file.tensor(tensor);
  const int64_t row_bytes = info.row_elements() * size_of(info.dtype);
  std::string bytes;
  file.read(tensor, [&](Range rows, const void* in) {
    bytes.append(static_cast<const char*>(in), rows.size() * row_bytes);
  });
  return bytes;
}

/// A table's rows after all deltas. Only those that have changed are in memory.
class MergedTable {
 public:
  MergedTable(const Weight& table, SafetensorsReader& base)
      : table_(table),
        base_(base),
        info_(base.tensor(table.name)),
        row_bytes_(info_.row_elements() * size_of(info_.dtype)) {}

  /// From the newest to the oldest.
  void add(SafetensorsReader& delta) {
    const std::vector<uint64_t> keys = read_keys(delta, resident_tensors(table_.name).keys);
    const int64_t unseen_rows = table_.growth ? 1 : 0;
    check_shape(delta, table_.name, {std::ssize(keys) + unseen_rows, info_.row_elements()});
    if (delta.tensor(table_.name).dtype != info_.dtype)
      fail("{} has another type than its base", delta.path());
    const std::string values = bytes_of(delta, table_.name);
    if (unseen_.empty()) unseen_ = values.substr(keys.size() * row_bytes_);
    for (size_t row = 0; row < keys.size(); ++row) {
      changed_.try_emplace(keys[row], values, row * row_bytes_, row_bytes_);
    }
    if (!table_.growth) return;
    for (const uint64_t key : read_keys(delta, deleted_tensor(table_.name)))
      changed_.try_emplace(key);
  }

  /// After the last `add`.
  void describe(std::vector<TensorInfo>& tensors) {
    tensors.push_back(info_);
    if (!table_.growth) return;
    base_keys_ = read_keys(base_, resident_tensors(table_.name).keys);
    check_shape(base_, table_.name, {std::ssize(base_keys_) + 1, info_.row_elements()});
    std::ranges::copy_if(base_keys_, std::back_inserter(keys_),
                         [&](uint64_t key) { return !changed_.contains(key); });
    const auto unchanged = std::ssize(keys_);
    for (const auto& [key, values] : changed_) {
      if (!values.empty()) keys_.push_back(key);
    }
    std::ranges::inplace_merge(keys_, keys_.begin() + unchanged);
    tensors.back().shape[0] = std::ssize(keys_) + 1;
    tensors.push_back({resident_tensors(table_.name).keys, DType::kUint64, {std::ssize(keys_)}});
  }

  const std::vector<uint64_t>& keys() const { return keys_; }

  /// In ascending order.
  void read(Range rows, char* out) {
    for (int64_t row = rows.begin; row < rows.end; ++row, out += row_bytes_) {
      std::memcpy(out, values_of(row), row_bytes_);
    }
  }

 private:
  const char* values_of(int64_t row) {
    if (table_.growth && row == std::ssize(keys_)) return unseen_.data();
    const uint64_t key = table_.growth ? keys_[row] : row;
    if (const auto found = changed_.find(key); found != changed_.end() && !found->second.empty()) {
      return found->second.data();
    }
    while (table_.growth && base_keys_[in_base_] < key) ++in_base_;
    const int64_t position = table_.growth ? in_base_ : row;
    if (position >= piece_.end) {
      constexpr int64_t kPieceBytes = 1 << 20;
      piece_ = {position, std::min(position + kPieceBytes / row_bytes_ + 1, info_.shape[0])};
      piece_values_.resize(piece_.size() * row_bytes_);
      base_.read_unverified(table_.name, piece_, piece_values_.data());
    }
    return piece_values_.data() + (position - piece_.begin) * row_bytes_;
  }

  const Weight& table_;
  SafetensorsReader& base_;
  TensorInfo info_;
  int64_t row_bytes_;
  std::map<uint64_t, std::string> changed_;  // Empty for a row that is gone.
  std::string unseen_;
  std::vector<uint64_t> base_keys_;
  std::vector<uint64_t> keys_;
  int64_t in_base_ = 0;
  Range piece_;
  std::string piece_values_;
};

}  // namespace

SafetensorsReader apply_deltas(FileSystem& file_system, const std::string& folder,
                               Manifest& manifest) {
  const std::vector<ChainLink> chain = chain_of(file_system, folder, manifest);
  const auto open = [&](const ChainLink& link) {
    SafetensorsReader file(file_system, link.path, link.checksums);
    file.verify();
    return file;
  };
  SafetensorsReader base = open(chain.back());
  SafetensorsReader newest = open(chain.front());
  std::map<std::string, MergedTable> tables;
  std::map<std::string, const MergedTable*> by_keys;
  std::vector<TensorInfo> tensors;
  for (const Weight& weight : manifest.model.graph.weights()) {
    if (weight.kind == Weight::Kind::kTable) {
      by_keys[resident_tensors(weight.name).keys] =
          &tables.try_emplace(weight.name, weight, base).first->second;
    } else {
      tensors.push_back(newest.tensor(weight.name));
    }
  }
  for (const ChainLink& link : std::span(chain).first(chain.size() - 1)) {
    SafetensorsReader delta = open(link);
    for (auto& entry : tables) entry.second.add(delta);
  }
  for (auto& entry : tables) entry.second.describe(tensors);
  std::ranges::sort(tensors, {}, &TensorInfo::name);

  const RowSource merged = [&](const TensorInfo& tensor, Range rows, void* out) {
    if (const auto table = tables.find(tensor.name); table != tables.end()) {
      table->second.read(rows, static_cast<char*>(out));
    } else if (const auto owner = by_keys.find(tensor.name); owner != by_keys.end()) {
      std::copy_n(owner->second->keys().begin() + rows.begin, rows.size(),
                  static_cast<uint64_t*>(out));
    } else {
      newest.read_unverified(tensor.name, rows, out);
    }
  };
  const ScratchFolder scratch;
  const std::string path = join_path(scratch.path(), kWeightsFile);
  const PartChecksums checksums = write_safetensors(local_file_system(), path, tensors, merged);
  manifest.parts = {{std::string(kWeightsFile), checksums}};
  manifest.parent.reset();
  return {local_file_system(), path, checksums};
}

}  // namespace scull
