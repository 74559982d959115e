#include "scull/data/readers/packed_samples.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull {
namespace {

void require(bool holds) {
  if (!holds) fail<Error>("the samples in the reader's shared memory do not add up");
}

std::string_view take_padded(std::string_view& bytes, size_t size) {
  const size_t padded = (size + 7) / 8 * 8;
  require(size <= padded && padded <= bytes.size());
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(padded);
  return taken;
}

/// One item of each sample of a run.
class PackedColumn {
 public:
  /// `form` is the type's letter, the count that all samples have or else -1, and the values'
  /// bytes.
  PackedColumn(std::span<const int64_t> form, size_t samples, std::string_view& bytes)
      : even_count_(form[1]) {
    const size_t type = std::string_view("qQfdt").find(static_cast<char>(form[0]));
    require(type != std::string_view::npos);
    type_ = static_cast<Item::Type>(type);
    if (even_count_ < 0) {
      counts_ = reinterpret_cast<const int64_t*>(take_padded(bytes, samples * 8).data());
    }
    const std::string_view values = take_padded(bytes, form[2]);
    if (type_ == Item::Type::kText) {
      texts_ = split(values, '\0');
      next_ = reinterpret_cast<const char*>(texts_.data());
      value_bytes_ = sizeof(std::string_view);
      left_ = texts_.size();
    } else {
      next_ = values.data();
      value_bytes_ = type_ == Item::Type::kFloat ? 4 : 8;
      left_ = values.size() / value_bytes_;
    }
  }

  Item next() {
    const auto count = static_cast<size_t>(counts_ != nullptr ? *counts_++ : even_count_);
    require(count <= left_);
    left_ -= count;
    return {type_, std::exchange(next_, next_ + count * value_bytes_), count};
  }

 private:
  Item::Type type_ = Item::Type::kText;
  int64_t even_count_;
  const int64_t* counts_ = nullptr;
  std::vector<std::string_view> texts_;
  const char* next_ = nullptr;
  size_t value_bytes_ = 0;
  size_t left_ = 0;
};

}  // namespace

void unpack_samples(const nlohmann::json& runs, std::string_view bytes, SampleSink& sink) {
  constexpr size_t kFormSize = 3;
  for (const nlohmann::json& run : runs) {
    const auto samples = run.at("samples").get<size_t>();
    const auto forms = run.at("items").get<std::vector<int64_t>>();
    const auto names = run.at("names").get<std::vector<std::string>>();
    std::vector<Item> sample(forms.size() / kFormSize);
    require(names.empty() || names.size() == sample.size());
    std::vector<PackedColumn> columns;
    columns.reserve(sample.size());
    for (size_t item = 0; item < sample.size(); ++item) {
      columns.emplace_back(std::span(forms).subspan(item * kFormSize, kFormSize), samples, bytes);
    }
    sink.name_items(names);
    for (size_t done = 0; done < samples; ++done) {
      for (size_t item = 0; item < sample.size(); ++item) sample[item] = columns[item].next();
      sink.add(sample);
    }
  }
}

}  // namespace scull
