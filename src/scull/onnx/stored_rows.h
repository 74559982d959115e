#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "scull/onnx/export_options.h"
#include "scull/onnx/network.h"

namespace scull::onnx {

/// A table's rows as a file holds them. In int8 each row has its own float16 scale; rows of one or
/// two numbers are no larger in float16, and get that instead.
class StoredRows {
 public:
  /// All zeros. `table` is for messages.
  StoredRows(std::string table, TableType type, int64_t rows, int64_t width);

  /// Throws an `InputError` if a value is too large for the type.
  void set(int64_t row, std::span<const float> given);
  /// What a runtime makes of the row.
  void get(int64_t row, std::span<float> out) const;

  /// [rows, width].
  Constant values;
  /// [rows, 1] in int8, and otherwise empty.
  Constant scales{DataType::kFloat16};

 private:
  uint16_t checked_half(float value, float largest) const;

  std::string table_;
  int64_t width_;
};

}  // namespace scull::onnx
