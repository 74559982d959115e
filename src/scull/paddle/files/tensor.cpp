#include "scull/paddle/files/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "scull/base/error.h"
#include "scull/base/half.h"

namespace scull::paddle {
namespace {

constexpr int64_t kMarkDistance = 32 << 10;

template <typename T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

double to_real(const char* bytes, Number type) {
  switch (type) {
    case Number::kFloat16:
      return from_half(load<uint16_t>(bytes));
    case Number::kBfloat16:
      return std::bit_cast<float>(uint32_t{load<uint16_t>(bytes)} << 16);
    case Number::kFloat32:
      return load<float>(bytes);
    default:
      return load<double>(bytes);
  }
}

/// Decodes up to `kMarkDistance` characters from the cursor, which it moves past them.
std::string decode_stretch(FileCursor& file, int64_t end) {
  const int64_t start = file.position();
  const std::string text = file.bytes(std::min(2 * kMarkDistance, end - start));
  std::string bytes(kMarkDistance, '\0');
  int64_t count = 0;
  int64_t at = 0;
  for (; at < std::ssize(text) && count < kMarkDistance; ++count) {
    unsigned code = static_cast<uint8_t>(text[at++]);
    if (code >= 0x80) {
      // After its last byte, a string has a zero.
      const unsigned next = static_cast<uint8_t>(text[at++]);
      if (code >> 1 != 0x61 || next >> 6 != 2) file.fail_damaged("an array's text is not Latin-1");
      code = ((code & 3) << 6) | (next & 63);
    }
    bytes[count] = static_cast<char>(code);
  }
  file.move_to(start + at);
  bytes.resize(count);
  return bytes;
}

/// Where the `column`-th number of a row of a column-major array goes in a row-major row.
int64_t row_major_place(int64_t column, std::span<const int64_t> row_shape) {
  int64_t place = 0;
  for (const int64_t size : row_shape) {
    place = place * size + column % size;
    column /= size;
  }
  return place;
}

std::vector<int64_t> without_ones(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Extent decode_latin1(FileCursor& file, const Extent& text) {
  Extent bytes{text.offset, 0, {text.offset}};
  const int64_t end = text.offset + text.size;
  for (file.move_to(text.offset); file.position() < end;) {
    bytes.size += std::ssize(decode_stretch(file, end));
    bytes.marks.push_back(file.position());
  }
  return bytes;
}

std::optional<int64_t> Tensor::byte_count() const {
  int64_t bytes = number_bytes;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return bytes;
}

TensorReader::TensorReader(FileSystem& file_system, const Tensor& tensor)
    : tensor_(tensor), file_(file_system, tensor.path) {
  SCULL_ASSERT(tensor.type != Number::kInteger);
}

void TensorReader::read_extent(const Extent& extent, int64_t offset, std::span<char> out) {
  if (extent.marks.empty()) {
    file_.move_to(0);
    file_.skip(extent.offset + offset);
    return file_.read(out);
  }
  file_.move_to(0);
  file_.skip(extent.marks[offset / kMarkDistance]);
  for (size_t skipped = offset % kMarkDistance; !out.empty(); skipped = 0) {
    const std::string bytes = decode_stretch(file_, extent.marks.back());
    if (bytes.size() <= skipped) fail("{} changed while it was read", file_.path());
    out = out.subspan(bytes.copy(out.data(), out.size(), skipped));
  }
}

std::vector<double> TensorReader::read_numbers(int64_t first, int64_t count) {
  std::string bytes(count * tensor_.number_bytes, '\0');
  std::span<char> unfilled(bytes);
  int64_t offset = first * tensor_.number_bytes;
  for (const std::shared_ptr<const Extent>& extent : tensor_.extents) {
    const int64_t taken = std::clamp<int64_t>(extent->size - offset, 0, std::ssize(unfilled));
    if (taken > 0) read_extent(*extent, offset, unfilled.first(taken));
    unfilled = unfilled.subspan(taken);
    offset = std::max<int64_t>(offset - extent->size, 0);
  }
  SCULL_ASSERT(unfilled.empty());
  std::vector<double> numbers(count);
  for (int64_t i = 0; i < count; ++i) {
    numbers[i] = to_real(&bytes[i * tensor_.number_bytes], tensor_.type);
  }
  return numbers;
}

std::vector<double> TensorReader::read(Range rows, int64_t width) {
  const std::vector<int64_t> shape = without_ones(tensor_.shape);
  if (!tensor_.is_column_major || shape.size() < 2) {
    return read_numbers(rows.begin * width, rows.size() * width);
  }
  if (const int64_t own = tensor_.byte_count().value_or(0) / tensor_.number_bytes / shape[0];
      own != width) {
    rows = {0, shape[0]};
    width = own;
  }
  std::vector<double> numbers(rows.size() * width);
  for (int64_t column = 0; column < width; ++column) {
    const std::vector<double> part = read_numbers(column * shape[0] + rows.begin, rows.size());
    const int64_t place = row_major_place(column, std::span(shape).subspan(1));
    for (int64_t row = 0; row < rows.size(); ++row) numbers[row * width + place] = part[row];
  }
  return numbers;
}

std::vector<double> TensorReader::read_all() {
  const int64_t count = tensor_.byte_count().value_or(0) / tensor_.number_bytes;
  return count == 0 ? std::vector<double>() : read({0, 1}, count);
}

}  // namespace scull::paddle
