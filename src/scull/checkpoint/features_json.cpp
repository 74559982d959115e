#include "scull/checkpoint/features_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "scull/base/text.h"

namespace scull {
namespace {

using nlohmann::json;

/// Each `members` below lists a type's members once, for both of these.
struct Saving {
  json& saved;

  template <typename T>
  void operator()(const char* key, const T& value) const {
    saved[key] = value;
  }
  template <typename T>
  void operator()(const char* key, const std::optional<T>& value) const {
    if (value) saved[key] = *value;
  }
  template <typename Enum>
  void named(const char* key, Enum value, std::span<const std::string_view> names) const {
    saved[key] = names[static_cast<size_t>(value)];
  }
  template <typename T, typename Members>
  void nested(const char* key, const T& value, const Members& members) const {
    members(value, Saving{saved[key] = json::object()});
  }
  template <typename T, typename Members>
  void nested(const char* key, const std::vector<T>& values, const Members& members) const {
    json& list = saved[key] = json::array();
    for (const T& value : values) members(value, Saving{list.emplace_back(json::object())});
  }
  template <typename T, typename Members>
  void nested(const char* key, const std::optional<T>& value, const Members& members) const {
    if (value) nested(key, *value, members);
  }
};

/// A member that is absent is newer than the file, and keeps its default.
struct Loading {
  const json& saved;

  template <typename T>
  void operator()(const char* key, T& value) const {
    if (saved.contains(key)) saved[key].get_to(value);
  }
  template <typename T>
  void operator()(const char* key, std::optional<T>& value) const {
    if (saved.contains(key)) value = saved[key].get<T>();
  }
  template <typename Enum>
  void named(const char* key, Enum& value, std::span<const std::string_view> names) const {
    const auto name = saved.at(key).get<std::string>();
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      fail("the {} {} is unknown to this version of Scull", key, quote(name));
    value = static_cast<Enum>(found - names.begin());
  }
  template <typename T, typename Members>
  void nested(const char* key, T& value, const Members& members) const {
    if (saved.contains(key)) members(value, Loading{saved[key]});
  }
  template <typename T, typename Members>
  void nested(const char* key, std::vector<T>& values, const Members& members) const {
    for (const json& item : saved.at(key)) members(values.emplace_back(), Loading{item});
  }
  template <typename T, typename Members>
  void nested(const char* key, std::optional<T>& value, const Members& members) const {
    if (saved.contains(key)) members(value.emplace(), Loading{saved[key]});
  }
};

constexpr auto kMeaningMembers = [](auto& label, const auto& member) {
  member("column", label.column);
  member.named("task", label.task, kTaskNames);
  member("positive", label.positive);
  member("negative", label.negative);
  member("classes", label.classes);
  member("mean", label.mean);
  member("deviation", label.deviation);
};

constexpr auto kTaskMembers = [](auto& task, const auto& member) {
  kMeaningMembers(task, member);
  member("name", task.name);
  member("loss_weight", task.loss_weight);
};

constexpr auto kLabelMembers = [](auto& label, const auto& member) {
  kMeaningMembers(label, member);
  if (label.task == Task::kMultitask) member.nested("tasks", label.tasks, kTaskMembers);
  member("weight_column", label.weight_column);
  member("time_column", label.time_column);
  member("held_out_from", label.held_out_from);
  member("negative_sampling", label.negative_sampling);
};

constexpr auto kVocabularyMembers = [](auto& vocabulary, const auto& member) {
  member("name", vocabulary.name);
  member("dim", vocabulary.dim);
  member("size", vocabulary.size);
  member("keys", vocabulary.keys);
  member("min_count", vocabulary.growth.min_count);
  member("max_idle_steps", vocabulary.growth.max_idle_steps);
  member("max_bytes", vocabulary.growth.max_bytes);
};

constexpr auto kScalingMembers = [](auto& scaling, const auto& member) {
  member("mean", scaling.mean);
  member("deviation", scaling.deviation);
};

constexpr auto kFeatureMembers = [](auto& feature, const auto& member) {
  member("name", feature.name);
  member.named("type", feature.type, kFeatureTypeNames);
  member("column", feature.column);
  member("vocabulary", feature.vocabulary);
  member("width", feature.width);
  member("has_max_len", feature.has_max_len);
  member("separator", feature.separator);
  member("weighted", feature.weighted);
  member.named("pooling", feature.pooling, kPoolingNames);
  member("windows", feature.windows);
  member("log1p", feature.log1p);
  member("standardise", feature.standardise);
  member.nested("scalings", feature.scalings, kScalingMembers);
  member("buckets", feature.buckets);
  member("boundaries", feature.boundaries);
  member("parts", feature.parts);
  if (feature.type == Feature::Type::kTarget) member("words", feature.words);
};

constexpr auto kFeatureSetMembers = [](auto& features, const auto& member) {
  member.nested("label", features.label, kLabelMembers);
  member.nested("features", features.features, kFeatureMembers);
  member.nested("vocabularies", features.vocabularies, kVocabularyMembers);
  member("numbered_columns", features.numbered_columns);
};

constexpr auto kColumnMembers = [](auto& options, const auto& member) {
  member("separator", options.separator);
  member("header", options.header);
  member("names", options.names);
  member("quotes", options.quotes);
  member("decimal", options.decimal);
  member("encoding", options.encoding);
  member("missing", options.missing);
};

constexpr auto kDenseSlotMembers = [](auto& slot, const auto& member) {
  member("name", slot.name);
  member("width", slot.width);
};

constexpr auto kSlotMembers = [](auto& slots, const auto& member) {
  member("sparse", slots.sparse);
  member.nested("dense", slots.dense, kDenseSlotMembers);
  member("padding", slots.padding);
};

constexpr auto kRecordMembers = [](auto& record, const auto& member) {
  member("name", record.name);
  member("digest", record.digest);
  member("config", record.config);
  member("class_name", record.class_name);
  member("has_ins_id", record.has_ins_id);
  member("has_content", record.has_content);
};

constexpr auto kExampleMembers = [](auto& examples, const auto& member) {
  member("window", examples.window);
};

constexpr auto kImageMembers = [](auto& images, const auto& member) {
  member("height", images.height);
  member("width", images.width);
  member("channels", images.channels);
};

constexpr auto kReaderMembers = [](auto& reader, const auto& member) {
  member("format", reader.format);
  member("hash", reader.hash);
  member("hash_buckets", reader.hash_buckets);
  member.nested("columns", reader.columns, kColumnMembers);
  member.nested("slots", reader.slots, kSlotMembers);
  member.nested("trained_through", reader.record, kRecordMembers);
  member.nested("examples", reader.examples, kExampleMembers);
  member.nested("images", reader.images, kImageMembers);
};

constexpr auto kFingerprintMembers = [](auto& file, const auto& member) {
  member("name", file.name);
  member("size", file.size);
  member("checksum", file.checksum);
};

constexpr auto kPositionMembers = [](auto& position, const auto& member) {
  member("file", position.file);
  member("line", position.line);
  member("rows_rejected", position.rows_rejected);
  member("rows_read", position.rows_read);
  member("rows_used", position.rows_used);
};

}  // namespace

void to_json(json& saved, const Label& label) { kLabelMembers(label, Saving{saved}); }

void from_json(const json& saved, Label& label) { kLabelMembers(label, Loading{saved}); }

void to_json(json& saved, const FeatureSet& features) {
  kFeatureSetMembers(features, Saving{saved});
}

void from_json(const json& saved, FeatureSet& features) {
  kFeatureSetMembers(features, Loading{saved});
  features.check();
}

void to_json(json& saved, const ReaderSpec& reader) { kReaderMembers(reader, Saving{saved}); }

void from_json(const json& saved, ReaderSpec& reader) {
  kReaderMembers(reader, Loading{saved});
  if (reader.columns.separator == "" || reader.columns.decimal == "")
    fail("the reader has an empty mark");
}

void to_json(json& saved, const FileFingerprint& file) { kFingerprintMembers(file, Saving{saved}); }

void from_json(const json& saved, FileFingerprint& file) {
  kFingerprintMembers(file, Loading{saved});
}

void to_json(json& saved, const DataPosition& position) {
  kPositionMembers(position, Saving{saved});
}

void from_json(const json& saved, DataPosition& position) {
  kPositionMembers(position, Loading{saved});
  if (position.file < 0 || position.line < 0 || position.rows_used < 0)
    fail("the position is negative");
}

}  // namespace scull
