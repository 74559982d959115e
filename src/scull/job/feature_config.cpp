#include "scull/job/feature_config.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "scull/base/hash.h"
#include "scull/base/text.h"
#include "scull/data/block_reader.h"
#include "scull/data/cell_values.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {
namespace {

using FeatureType = Feature::Type;

constexpr std::array<std::string_view, 6> kTableKeys{
    "dim", "min_count", "max_idle_steps", "memory_budget", "vocabulary", "hash_buckets"};

template <typename Enum, size_t kCount>
Enum by_name(const std::array<std::string_view, kCount>& names, const std::string& name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

/// Such as `500MB` or `2 GiB`.
int64_t read_bytes(const Settings& item, std::string_view key) {
  const std::string text = to_lower(trim(item.text(key)));
  const size_t unit_begin = text.find_last_of("0123456789.") + 1;
  static const std::map<std::string_view, double> kUnits{
      {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  const auto unit = kUnits.find(trim(std::string_view(text).substr(unit_begin)));
  const double bytes =
      unit == kUnits.end() ? 0 : parse_real(text.substr(0, unit_begin)).value_or(0) * unit->second;
  if (bytes < 1 || bytes > 1e18) {
    fail("{} must be a size such as 500MB or 2GB, but is {}", item.where(key),
         quote(item.text(key)));
  }
  return static_cast<int64_t>(bytes);
}

std::vector<uint64_t> read_listed_ids(FileSystem& file_system, const std::string& path) {
  std::vector<uint64_t> keys;
  std::unordered_set<uint64_t> seen;
  BlockReader reader(file_system, find_data_files(file_system, path), {.text = {.converts = true}});
  for (TextBlock block; reader.next(block);) {
    if (!block.damage.empty()) fail("{}: {}", path, block.damage);
    if (block.is_overlong_line) fail("{}: a vocabulary has one id per line", path);
    for (const std::string_view line : split(block.text, '\n')) {
      if (trim(line).empty()) continue;
      try {
        if (const uint64_t key = id_key(trim(line)); seen.insert(key).second) keys.push_back(key);
      } catch (const BadRow& bad) {
        fail("{}: {}", path, bad.what());
      }
    }
  }
  if (keys.empty()) fail("{}: the vocabulary is empty. It needs one id per line", path);
  return keys;
}

class FeatureReader {
 public:
  FeatureReader(const ConfigFolder& folder, FeatureSet& set) : folder_(folder), set_(set) {}

  void read_item(const ConfigNode& node) {
    if (node.kind != ConfigNode::Kind::kMap) {
      fail("{}: each feature must be like {{name: city, type: id}}, but this is {}", node.origin,
           node.describe());
    }
    const Settings item = item_settings(node, feature_keys(), "feature");
    if (!item.has("type")) {
      fail("{}: the feature needs a type: one of {}", node.origin,
           fmt::join(kFeatureTypeNames, ", "));
    }
    std::vector<std::string> names;
    if (item.has("name")) {
      names = item.texts("name");
    } else if (item.has("of")) {
      names = {join(item.texts("of"), "_x_")};
    }
    if (names.empty() || std::ranges::count(names, "") > 0)
      fail("{}: the feature needs a name", node.origin);
    if (names.size() > 1 && item.has("column"))
      fail("{} needs a single name", item.where("column"));
    for (const std::string& name : names) add(item, name, node.origin);
  }

  /// `table: item` means the table that the feature `item` has, wherever that one stands.
  void join_tables() {
    for (auto& [index, item] : items_) {
      Feature& feature = set_.features[index];
      if (!feature.has_ids()) continue;
      feature.vocabulary = table_of(index);
      if (std::ranges::count(set_.vocabularies, feature.vocabulary, &Vocabulary::name) == 0) {
        set_.vocabularies.push_back({.name = feature.vocabulary});
      }
      configure(*std::ranges::find(set_.vocabularies, feature.vocabulary, &Vocabulary::name),
                feature, item);
    }
  }

 private:
  static void allow(const Settings& item, bool is_allowed, std::string_view key,
                    std::string_view who) {
    if (item.given(key) && !is_allowed) fail("{} is only for {}", item.where(key), who);
  }

  void add(const Settings& item, const std::string& name, const std::string& origin) {
    if (std::ranges::count(set_.features, name, &Feature::name) > 0) {
      fail(
          "{}: two features are named {}. To use a column twice, give one another name and a "
          "column",
          origin, quote(name));
    }
    if (set_.features.size() == kMostFeatures) {
      fail(
          "{}: there are more than the limit of {} features. Join numbers in a vector, or ids in a "
          "list",
          origin, kMostFeatures);
    }
    Feature feature{.name = name,
                    .type = by_name<FeatureType>(kFeatureTypeNames, item.text("type"))};
    if (feature.type != FeatureType::kCross)
      feature.column = item.has("column") ? item.text("column") : name;
    read_list(item, feature);
    read_transforms(item, feature);
    read_cross(item, feature);
    const auto is_label = [&](const std::string& column) {
      return !column.empty() && std::ranges::any_of(set_.label.parts(), [&](const Label& part) {
        return to_lower(column) == to_lower(part.column);
      });
    };
    if (is_label(feature.column) || std::ranges::any_of(feature.parts, is_label)) {
      fail("{}: the feature {} reads the label, which the model is to predict", origin,
           quote(name));
    }
    const bool has_own_ids = feature.has_ids() && feature.buckets == 0;
    allow(item, has_own_ids, "table", "ids");
    for (const std::string_view key : kTableKeys) {
      allow(item, key == "dim" ? feature.has_ids() : has_own_ids, key, "ids");
    }
    items_.emplace(set_.features.size(), item);
    set_.features.push_back(std::move(feature));
  }

  void read_list(const Settings& item, Feature& feature) const {
    const bool is_vector = feature.type == FeatureType::kVector;
    allow(item, feature.is_list() || is_vector, "separator", "ids, sequence and vector");
    allow(item, is_vector, "size", "a vector");
    for (const char* key : {"max_len", "weighted", "pooling", "windows"}) {
      allow(item, feature.is_list(), key, "ids and sequence");
    }
    if (!feature.is_list() && !is_vector) return;
    const char* usual = is_vector ? "," : predicts_sequence(set_.label.task) ? " " : "|";
    feature.separator = item.has("separator") ? plain_separator(item.text("separator")) : usual;
    const char* width_key = is_vector ? "size" : "max_len";
    feature.width = item.has(width_key) ? item.integer(width_key) : 0;
    feature.has_max_len = item.has("max_len");
    feature.weighted = item.flag("weighted");
    feature.pooling = by_name<Feature::Pooling>(kPoolingNames, item.text("pooling"));
    read_windows(item, feature);
  }

  static void read_windows(const Settings& item, Feature& feature) {
    const bool convolves = feature.pooling == Feature::Pooling::kConvolution;
    allow(item, convolves, "windows", "pooling: convolution");
    if (!convolves) return;
    feature.windows = item.integers("windows");
    const std::set<int64_t> distinct(feature.windows.begin(), feature.windows.end());
    if (distinct.empty() || distinct.size() < feature.windows.size()) {
      fail("{} must list one or more different windows, such as [3, 4]", item.where("windows"));
    }
  }

  static void read_transforms(const Settings& item, Feature& feature) {
    allow(item, feature.type == FeatureType::kNumber, "buckets", "a number");
    allow(item, feature.type == FeatureType::kNumber || feature.type == FeatureType::kVector,
          "transform", "a number or vector");
    if (item.has("buckets")) feature.buckets = item.integer("buckets");
    if (!item.has("transform")) return;
    for (const std::string& given : item.texts("transform")) {
      const std::string name = to_lower(given);
      if (name == "log1p" && !feature.standardise) {
        feature.log1p = true;
      } else if (name == "standardise" || name == "standardize") {
        feature.standardise = true;
      } else if (name != "none") {
        fail(
            "{} must be log1p, standardise, or both in that order, but has {}. For quantiles set "
            "buckets",
            item.where("transform"), quote(given));
      }
    }
    if (feature.buckets > 0 && (feature.log1p || feature.standardise)) {
      fail("{} has no effect on buckets, which go by rank. Keep one of them",
           item.where("transform"));
    }
  }

  void read_cross(const Settings& item, Feature& feature) const {
    allow(item, feature.type == FeatureType::kCross, "of", "a cross");
    allow(item, feature.type != FeatureType::kCross, "column", "features that are no cross");
    allow(item, feature.type != FeatureType::kCross, "vocabulary", "features that are no cross");
    if (feature.type != FeatureType::kCross) return;
    if (item.has("of")) feature.parts = item.texts("of");
    if (feature.parts.size() < 2) {
      fail("{}: a cross needs two or more names, as in `of: [user, city]`", item.origin("type"));
    }
    for (const std::string& part : feature.parts) {
      const auto found = std::ranges::find(set_.features, part, &Feature::name);
      if (found == set_.features.end() || (found->has_ids() && !found->is_list())) continue;
      fail("{} names {}, which is not a single id. A number needs buckets to be crossed",
           item.where("of"), quote(part));
    }
  }

  std::string table_of(size_t index) const {
    for (size_t hops = 0; hops <= items_.size(); ++hops) {
      const Settings& item = items_.at(index);
      const std::string& name = set_.features[index].name;
      if (!item.has("table") || item.text("table") == name) return name;
      const auto owner = std::ranges::find(set_.features, item.text("table"), &Feature::name);
      if (owner == set_.features.end()) return item.text("table");
      if (!owner->has_ids() || owner->buckets > 0) {
        fail("{} names {}, which has no table of ids", item.where("table"), quote(owner->name));
      }
      index = owner - set_.features.begin();
    }
    fail("{} leads in a circle", items_.at(index).where("table"));
  }

  /// Any of the features that share a table may set its keys.
  void configure(Vocabulary& table, const Feature& feature, const Settings& item) {
    std::map<std::string, std::string>& earlier = table_keys_[table.name];
    const std::map<std::string, std::string> values = item.resolved(Key::Role::kShapesWeights);
    for (const std::string_view view : kTableKeys) {
      const std::string key(view);
      if (!item.given(key)) continue;
      if (earlier.try_emplace(key, values.at(key)).first->second == values.at(key)) continue;
      fail("{} is {}, and {} for another feature of the table {}", item.where(key), values.at(key),
           earlier.at(key), quote(table.name));
    }
    const size_t growth_keys = earlier.count("min_count") + earlier.count("max_idle_steps") +
                               earlier.count("memory_budget");
    if (std::min<size_t>(growth_keys, 1) + earlier.count("vocabulary") +
            earlier.count("hash_buckets") >
        1) {
      fail(
          "{}: the table {} may have a vocabulary, or hash_buckets, or rules for growing such as "
          "min_count, but only one of the three",
          item.origin("type"), quote(table.name));
    }
    if (item.has("dim")) table.dim = item.integer("dim");
    if (item.has("min_count")) table.growth.min_count = item.integer("min_count");
    if (item.has("max_idle_steps")) table.growth.max_idle_steps = item.integer("max_idle_steps");
    if (item.has("memory_budget")) table.growth.max_bytes = read_bytes(item, "memory_budget");
    if (item.has("hash_buckets")) table.size = item.integer("hash_buckets");
    if (feature.buckets > 0) table.size = feature.buckets;
    if (item.has("vocabulary") && table.keys.empty()) {
      table.keys = read_listed_ids(folder_.file_system(), folder_.data_path(item, "vocabulary"));
      table.size = std::ssize(table.keys);
    }
  }

  const ConfigFolder& folder_;
  FeatureSet& set_;
  std::map<size_t, Settings> items_;  // By the feature's position.
  std::map<std::string, std::map<std::string, std::string>> table_keys_;
};

}  // namespace

const std::vector<Key>& feature_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  constexpr Bounds kWidth{1, kWidestFeature};
  static const std::vector<Key> kKeys{
      texts("name", kShapesWeights, "The column; or several, which become a feature each."),
      choice("type", kShapesWeights, "", "id ids sequence number vector cross",
             "What the column holds. See [Features](features.md)."),
      text("column", kShapesWeights, "", "The column to read, if it is not `name`."),
      texts("of", kShapesWeights,
            "For a cross: the earlier features, or else columns, that it combines."),
      text("separator", kShapesWeights, "",
           "Between items; a vertical bar in lists and a comma in vectors if not given."),
      flag("weighted", kShapesWeights, "false", "A list's items are `id:weight`."),
      choice("pooling", kShapesWeights, "mean", "mean sum none convolution attention",
             "How a list [becomes one vector](features.md#pooling). With `none` each position is a "
             "field."),
      {"windows", Key::Type::kIntegers, kShapesWeights, "[3, 4]", 1, 64, "",
       "For `pooling: convolution`: how many items each convolution reads at once."},
      integer(
          "max_len", kShapesWeights, "", kWidth,
          "Keep a list's last items only. If not given, as many as the longest training row has."),
      integer("size", kShapesWeights, "", kWidth,
              "A vector's values; as in its first row if not given."),
      texts("transform", kShapesWeights, "`log1p`, `standardise`, or both in that order."),
      integer("buckets", kShapesWeights, "", {2, 10000},
              "Turn a number into an id, by at most this many quantiles."),
      text("table", kShapesWeights, "",
           "Share the table of the feature of that name, or of all that give the same name."),
      integer("dim", kShapesWeights, "", {1, 4096},
              "The width of the table's vectors; `sparse_feature_dim` if not given."),
      integer("min_count", kShapesWeights, "", {1, 1e9},
              "An id gets a row once it has occurred this often in one epoch; 1 if not given."),
      integer("max_idle_steps", kShapesWeights, "", {1},
              "Evict a row that this many steps have not read."),
      text("memory_budget", kShapesWeights, "",
           "The most memory for the table, such as `500MB`. Rows are evicted to stay within it."),
      text("vocabulary", kShapesWeights, "",
           "A file with an id per line, relative to the config's folder. Other ids count as "
           "unseen."),
      integer("hash_buckets", kShapesWeights, "", {1, 1e11},
              "Hash ids into this many rows, instead of giving each its own."),
  };
  return kKeys;
}

void read_features(const ConfigNode& list, const ConfigFolder& folder, FeatureSet& set) {
  if (list.kind != ConfigNode::Kind::kList || list.children.empty()) {
    fail("{}: data.features must be a list with items like {{name: city, type: id}}", list.origin);
  }
  FeatureReader reader(folder, set);
  for (const ConfigNode& item : list.children) reader.read_item(item);
  reader.join_tables();
}

// Saved runs compare this text, so a new part may only appear where it is not at its default.
std::string describe(const Feature& feature, const FeatureSet& set) {
  std::string text(kFeatureTypeNames[static_cast<size_t>(feature.type)]);
  const auto add = [&](bool is_set, std::string_view key, const auto& value) {
    if (is_set) text += fmt::format(", {}: {}", key, value);
  };
  add(!feature.column.empty() && feature.column != feature.name, "column", feature.column);
  add(!feature.parts.empty(), "of", join(feature.parts, " x "));
  add(!feature.separator.empty(), "separator", quote(feature.separator));
  add(feature.weighted, "weighted", true);
  add(feature.is_list(), "pooling", kPoolingNames[static_cast<size_t>(feature.pooling)]);
  add(!feature.windows.empty(), "windows", fmt::format("[{}]", fmt::join(feature.windows, ", ")));
  add(feature.is_list() && feature.width > 0, "max_len", feature.width);
  add(feature.type == FeatureType::kVector && feature.width > 0, "size", feature.width);
  add(feature.log1p, "transform", "log1p");
  add(feature.standardise, "transform", "standardise");
  add(feature.buckets > 0, "buckets", feature.buckets);
  if (!feature.has_ids()) return text;
  const Vocabulary& table = set.vocabulary_of(feature);
  const std::string_view keys(reinterpret_cast<const char*>(table.keys.data()),
                              table.keys.size() * sizeof(uint64_t));
  add(table.name != feature.name, "table", table.name);
  add(table.dim > 0, "dim", table.dim);
  add(table.growth.min_count > 1, "min_count", table.growth.min_count);
  add(table.growth.max_idle_steps > 0, "max_idle_steps", table.growth.max_idle_steps);
  add(table.growth.max_bytes > 0, "memory_budget", table.growth.max_bytes);
  if (!keys.empty())
    add(true, "vocabulary", fmt::format("{} ids ({})", table.size, Checksum::of(keys)));
  add(keys.empty() && table.size > 0 && feature.buckets == 0, "hash_buckets", table.size);
  return text;
}

std::string plain_separator(const std::string& text) {
  const std::string word = to_lower(text);
  if (word == "tab" || word == "\\t" || word == "\t") return "\t";
  return word == "space" || trim(text).empty() ? " " : std::string(trim(text));
}

}  // namespace scull
