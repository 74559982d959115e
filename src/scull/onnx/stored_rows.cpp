#include "scull/onnx/stored_rows.h"

#include <algorithm>
#include <cmath>

#include "scull/base/error.h"
#include "scull/base/half.h"
#include "scull/base/text.h"

namespace scull::onnx {
namespace {

constexpr float kLargestStep = 127;

template <typename T>
void put(Constant& constant, int64_t index, T value) {
  std::memcpy(&constant.bytes[index * sizeof(T)], &value, sizeof(T));
}

template <typename T>
T element(const Constant& constant, int64_t index) {
  T value;
  std::memcpy(&value, &constant.bytes[index * sizeof(T)], sizeof(T));
  return value;
}

}  // namespace

StoredRows::StoredRows(std::string table, TableType type, int64_t rows, int64_t width)
    : table_(std::move(table)), width_(width) {
  values.shape = {rows, width};
  if (type == TableType::kFloat32) {
    values.bytes.resize(rows * width * sizeof(float));
  } else if (type == TableType::kFloat16 || width <= 2) {
    values.type = DataType::kFloat16;
    values.bytes.resize(rows * width * sizeof(uint16_t));
  } else {
    values.type = DataType::kInt8;
    values.bytes.resize(rows * width);
    scales.shape = {rows, 1};
    scales.bytes.resize(rows * sizeof(uint16_t));
  }
}

uint16_t StoredRows::checked_half(float value, float largest) const {
  if (!(std::abs(value) <= kLargestHalf)) {
    fail("the table {} holds {}, which is too large for --quantize", quote(table_), largest);
  }
  return to_half(value);
}

void StoredRows::set(int64_t row, std::span<const float> given) {
  int64_t index = row * width_;
  if (values.type == DataType::kFloat) {
    std::memcpy(&values.bytes[index * sizeof(float)], given.data(), given.size_bytes());
    return;
  }
  if (values.type == DataType::kFloat16) {
    for (const float value : given) put(values, index++, checked_half(value, value));
    return;
  }
  const float largest = std::abs(std::ranges::max(given, {}, [](float x) { return std::abs(x); }));
  // Upwards, so that the largest value is within reach.
  uint16_t scale = checked_half(largest / kLargestStep, largest);
  if (from_half(scale) < largest / kLargestStep) ++scale;
  put(scales, row, scale);
  const float step = std::max(from_half(scale), kLeastHalf);
  for (const float value : given)
    put(values, index++, static_cast<int8_t>(std::rint(value / step)));
}

void StoredRows::get(int64_t row, std::span<float> out) const {
  int64_t index = row * width_;
  for (float& value : out) {
    if (values.type == DataType::kFloat) {
      value = element<float>(values, index++);
    } else if (values.type == DataType::kFloat16) {
      value = from_half(element<uint16_t>(values, index++));
    } else {
      value = static_cast<float>(element<int8_t>(values, index++)) *
              from_half(element<uint16_t>(scales, row));
    }
  }
}

}  // namespace scull::onnx
