#include "scull/serve/protocol/tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "scull/base/error.h"
#include "scull/base/half.h"
#include "scull/base/text.h"

namespace scull::serve {
namespace {

static_assert(std::endian::native == std::endian::little);

// In the order of the enumeration.
constexpr std::array<std::string_view, 13> kDatatypeNames{
    "BOOL",  "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16",
    "INT32", "INT64", "FP16",   "FP32",   "FP64",   "BYTES"};
constexpr std::array<size_t, 12> kValueBytes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8};

template <typename T>
T value_at(std::string_view bytes, int64_t index) {
  T value{};
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

}  // namespace

std::string_view name_of(Datatype type) { return kDatatypeNames[static_cast<size_t>(type)]; }

void Tensor::add_dimension(int64_t size) {
  if (shape_.size() == 2 || size < 0 || size > INT32_MAX) {
    fail("the input {} must have the shape [rows] or [rows, values]", quote(name));
  }
  shape_.push_back(size);
}

void Tensor::add_text(std::string_view text) {
  bytes_.append(text);
  ends_.push_back(static_cast<uint32_t>(bytes_.size()));
}

void Tensor::find_type() {
  const auto* found = std::ranges::find(kDatatypeNames, datatype);
  if (found == kDatatypeNames.end()) {
    fail("the input {} has the datatype {}, which is none of {}", quote(name), quote(datatype),
         fmt::join(kDatatypeNames, ", "));
  }
  type_ = static_cast<Datatype>(found - kDatatypeNames.begin());
}

void Tensor::set_raw(std::string_view bytes) {
  if (!ends_.empty()) fail("the input {} has its values twice", quote(name));
  find_type();
  if (type_ != Datatype::kBytes) {
    const size_t each = kValueBytes[static_cast<size_t>(type_)];
    if (bytes.size() % each != 0) fail("the input {} ends within a value", quote(name));
    is_raw_ = true;
    raw_count_ = static_cast<int64_t>(bytes.size() / each);
    bytes_ = bytes;
    return;
  }
  constexpr size_t kPrefix = sizeof(uint32_t);
  while (!bytes.empty()) {
    if (bytes.size() < kPrefix || value_at<uint32_t>(bytes, 0) > bytes.size() - kPrefix) {
      fail("the input {} ends within a value", quote(name));
    }
    const size_t size = value_at<uint32_t>(bytes, 0);
    add_text(bytes.substr(kPrefix, size));
    bytes.remove_prefix(kPrefix + size);
  }
}

void Tensor::finish() {
  if (name.empty()) fail("an input has no name");
  find_type();
  if (shape_.empty()) fail("the input {} needs a shape: [rows] or [rows, values]", quote(name));
  if (count() == rows() * width()) return;
  fail("the input {} has {} values, and the shape [{}]", quote(name), count(),
       fmt::join(shape_, ", "));
}

std::string_view Tensor::text(int64_t index, ValueTexts& texts) const {
  if (!is_raw_) {
    const size_t begin = index == 0 ? 0 : ends_[index - 1];
    return texts.copy(std::string_view(bytes_).substr(begin, ends_[index] - begin));
  }
  switch (type_) {
    case Datatype::kBool:
      return texts.copy(bytes_[index] != 0 ? "true" : "false");
    case Datatype::kUint8:
      return texts.integer(uint64_t{value_at<uint8_t>(bytes_, index)});
    case Datatype::kUint16:
      return texts.integer(uint64_t{value_at<uint16_t>(bytes_, index)});
    case Datatype::kUint32:
      return texts.integer(uint64_t{value_at<uint32_t>(bytes_, index)});
    case Datatype::kUint64:
      return texts.integer(value_at<uint64_t>(bytes_, index));
    case Datatype::kInt8:
      return texts.integer(int64_t{value_at<int8_t>(bytes_, index)});
    case Datatype::kInt16:
      return texts.integer(int64_t{value_at<int16_t>(bytes_, index)});
    case Datatype::kInt32:
      return texts.integer(int64_t{value_at<int32_t>(bytes_, index)});
    case Datatype::kInt64:
      return texts.integer(value_at<int64_t>(bytes_, index));
    case Datatype::kFp16:
      return texts.real(from_half(value_at<uint16_t>(bytes_, index)));
    case Datatype::kFp32:
      return texts.real(value_at<float>(bytes_, index));
    default:
      return texts.real(value_at<double>(bytes_, index));
  }
}

}  // namespace scull::serve
