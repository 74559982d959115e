#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace scull {

/// What a config says about files with columns. What it leaves open is found out for each file.
struct ColumnOptions {
  std::optional<std::string> separator;
  std::optional<bool> header;
  /// Names for the columns of a file without a header, or in place of its header's.
  std::optional<std::vector<std::string>> names;
  std::optional<bool> quotes;
  /// "." or ",", for numbers such as 1,234 in a file that does not show which it uses.
  std::optional<std::string> decimal;
  /// For text that is not Unicode.
  std::optional<std::string> encoding;
  /// The cells that stand for no value, besides empty ones.
  std::optional<std::vector<std::string>> missing;

  /// These options, with `base`'s where they are open.
  ColumnOptions over(const ColumnOptions& base) const {
    const auto either = [](const auto& first, const auto& second) {
      return first ? first : second;
    };
    // A decimal mark holds for files with its separator, so a new one frees the old separator.
    return {decimal ? separator : either(separator, base.separator),
            either(header, base.header),
            either(names, base.names),
            either(quotes, base.quotes),
            either(decimal, base.decimal),
            either(encoding, base.encoding),
            either(missing, base.missing)};
  }
};

/// The names that a data set gives to a model's slots, by position. An empty list leaves the names
/// as they are.
struct DeclaredSlots {
  struct Dense {
    std::string name;
    int64_t width = 1;

    bool operator==(const Dense&) const = default;
  };

  /// The label, if the model has one, and then the slots of ids.
  std::vector<std::string> sparse;
  std::vector<Dense> dense;
  /// What fills a slot that a row lacks; 0 if not given.
  std::optional<int64_t> padding;

  DeclaredSlots over(const DeclaredSlots& base) const {
    DeclaredSlots merged = *this;
    if (sparse.empty()) merged.sparse = base.sparse;
    if (dense.empty()) merged.dense = base.dense;
    if (!padding) merged.padding = base.padding;
    return merged;
  }

  bool operator==(const DeclaredSlots&) const = default;
};

/// How the reading runs beside the step. It never changes a row.
struct LoaderChoice {
  enum class Mode : uint8_t { kAuto, kInline, kThread, kProcess };

  Mode mode = Mode::kAuto;
  /// 0 leaves it open.
  int workers = 0;
  double timeout_seconds = 300;
};

/// What a saved model knows of the user's reader that it was trained through. None of it can be
/// run.
struct ReaderRecord {
  std::string name;
  std::string digest;
  /// As `config_for_readers` gives it.
  std::string config;
  std::string class_name = "Reader";
  bool has_ins_id = false;
  bool has_content = false;
};

/// For the formats whose rows are drawn from the lines, instead of being the lines.
struct ExampleOptions {
  /// The furthest that a word of a corpus may be from its context.
  int64_t window = 5;
  /// The rows that an epoch draws from a log of events.
  int64_t rows_per_epoch = 0;
  /// A file that gives each word of an analogy its id.
  std::string words_path;
};

inline constexpr std::string_view kCriteoRawFormat = "criteo-raw";

/// docs/classic.md describes both.
inline constexpr std::string_view kImageFormat = "images";
inline constexpr std::string_view kParallelFormat = "parallel";

/// The size that every image is brought to, and what training does to it at random.
struct ImageOptions {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;

  // These are not saved.
  int64_t most_shift = 0;
  double least_area = 1;
  bool flips = false;
};

struct UserReader;
inline constexpr std::string_view kUserReaderFormat = "reader";

/// How text becomes rows. A saved model remembers it.
struct ReaderSpec {
  /// The name of a `Format`; or, for a schema with features, of a `ColumnFormat` or
  /// `kTableFormat`; or of an `ExampleFormat`; or `kImageFormat` or `kUserReaderFormat`.
  std::string format = "slot";
  /// For formats that hash their tokens: `xxh32` or `python2`.
  std::string hash = "xxh32";
  int64_t hash_buckets = 1000001;
  ColumnOptions columns;
  /// Without them, the files use the schema's own names.
  std::optional<DeclaredSlots> slots;
  std::optional<ReaderRecord> record;

  // These two are not saved.
  std::shared_ptr<const UserReader> user;
  LoaderChoice loader;

  std::optional<ExampleOptions> examples;
  std::optional<ImageOptions> images;
};

}  // namespace scull
