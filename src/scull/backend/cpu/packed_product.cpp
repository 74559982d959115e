#include "scull/backend/cpu/packed_product.h"

#include <algorithm>
#include <array>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/backend/cpu/packed_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

#include "scull/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {
namespace {

using cpu::PackedProduct;
using Vector = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);
static_assert(cpu::kPackedColumnUnit % kLanes == 0);

// The weights are cut into panels of columns, and each panel's rows follow one another. A tile of
// the result is some rows of one panel's columns, and its sums fill most of the registers.
constexpr int64_t kPanelVectors = kHas32Registers ? 4 : 3;
constexpr int64_t kTileRows = kHas32Registers ? 6 : 4;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
/// So much of a panel stays in the L2 cache while all rows pass it.
constexpr int64_t kBlockDepth = 1024;

void pack(const cpu::Matrix& weights, int64_t depth, int64_t columns, Share share, float* packed) {
  const int64_t row_step = weights.transposed ? 1 : weights.stride;
  const int64_t column_step = weights.transposed ? weights.stride : 1;
  const Range ours = share.of(columns, kPanelColumns);
  for (int64_t first = ours.begin; first < ours.end; first += kPanelColumns) {
    const int64_t count = std::min(kPanelColumns, columns - first);
    const int64_t width = round_up(count, kLanes);
    float* to = packed + first * depth;
    for (int64_t k = 0; k < depth; ++k, to += width) {
      const float* from = weights.data + k * row_step + first * column_step;
      for (int64_t i = 0; i < width; ++i) to[i] = i < count ? from[i * column_step] : 0;
    }
  }
}

/// One tile's work on one block of the depth.
struct Tile {
  const float* a;
  int64_t a_stride;
  const float* panel;
  /// With one row: the positions along the depth to visit. Others visit all.
  const int32_t* steps;
  int64_t step_count;
  /// What the sums start from; null for zeros.
  const float* start;
  int64_t start_stride;
  float* out;
  int64_t out_stride;
  int64_t columns;
  bool relu;
};

HWY_INLINE Vector load_up_to(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(kTag, from)
                         : PartVector<float>{{}, static_cast<size_t>(count)}.load(from);
}

HWY_INLINE void store_up_to(Vector vector, int64_t count, float* to) {
  if (count >= kLanes) return hn::StoreU(vector, kTag, to);
  PartVector<float>{{}, static_cast<size_t>(count)}.store(vector, to);
}

// The sums stay in registers only if every loop over them is unrolled. A std::array would construct
// its vectors in code that lacks their instruction set.
template <int64_t kRows, int64_t kVectors>
void multiply_tile(const Tile& tile) {
  constexpr int64_t kSums = kRows * kVectors;
  Vector sums[kSums];
#pragma GCC unroll 24
  for (int64_t i = 0; i < kSums; ++i) {
    const int64_t column = i % kVectors * kLanes;
    sums[i] = tile.start == nullptr
                  ? hn::Zero(kTag)
                  : load_up_to(tile.start + i / kVectors * tile.start_stride + column,
                               i % kVectors + 1 < kVectors ? kLanes : tile.columns - column);
  }
  for (int64_t step = 0; step < tile.step_count; ++step) {
    const int64_t k = kRows == 1 ? tile.steps[step] : step;
    Vector weights[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      weights[v] = hn::LoadU(kTag, tile.panel + (k * kVectors + v) * kLanes);
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kSums; ++i) {
      const Vector value = hn::Set(kTag, tile.a[i / kVectors * tile.a_stride + k]);
      sums[i] = hn::MulAdd(value, weights[i % kVectors], sums[i]);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < kSums; ++i) {
    const int64_t column = i % kVectors * kLanes;
    // Not Max, which would turn a NaN into 0.
    const Vector sum =
        tile.relu ? hn::IfThenZeroElse(hn::Lt(sums[i], hn::Zero(kTag)), sums[i]) : sums[i];
    store_up_to(sum, i % kVectors + 1 < kVectors ? kLanes : tile.columns - column,
                tile.out + i / kVectors * tile.out_stride + column);
  }
}

template <int64_t kRows = kTileRows, int64_t kVectors = kPanelVectors>
HWY_INLINE void multiply_any_tile(int64_t rows, const Tile& tile) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_any_tile<kRows - 1, kVectors>(rows, tile);
  }
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * kLanes) {
      return multiply_any_tile<kRows, kVectors - 1>(rows, tile);
    }
  }
  multiply_tile<kRows, kVectors>(tile);
}

/// A single row waits for its weights to arrive, and after a ReLU half of them would only be
/// multiplied by 0.
int64_t find_nonzeros(const float* row, int64_t count, int32_t* positions) {
  int64_t found = 0;
  for (int32_t k = 0; k < count; ++k) {
    positions[found] = k;
    found += static_cast<int64_t>(row[k] != 0);
  }
  return found;
}

void multiply_block(const PackedProduct& p, Range depth) {
  const bool is_first = depth.begin == 0;
  std::array<int32_t, kBlockDepth> nonzeros;
  const int64_t nonzero_count = p.rows % kTileRows != 1
                                    ? 0
                                    : find_nonzeros(p.a + (p.rows - 1) * p.depth + depth.begin,
                                                    depth.size(), nonzeros.data());
  for (int64_t column = 0; column < p.columns; column += kPanelColumns) {
    const int64_t columns = std::min(kPanelColumns, p.columns - column);
    const float* bias = p.bias == nullptr ? nullptr : p.bias + column;
    for (int64_t row = 0; row < p.rows; row += kTileRows) {
      float* out = p.out + row * p.columns + column;
      multiply_any_tile(
          p.rows - row,
          {.a = p.a + row * p.depth + depth.begin,
           .a_stride = p.depth,
           .panel = p.packed + column * p.depth + depth.begin * round_up(columns, kLanes),
           .steps = nonzeros.data(),
           .step_count = p.rows - row == 1 ? nonzero_count : depth.size(),
           .start = is_first ? bias : out,
           .start_stride = is_first ? 0 : p.columns,
           .out = out,
           .out_stride = p.columns,
           .columns = columns,
           .relu = p.relu && depth.end == p.depth});
    }
  }
}

void multiply(const PackedProduct& product) {
  for (int64_t begin = 0; begin < product.depth; begin += kBlockDepth) {
    multiply_block(product, {begin, std::min(begin + kBlockDepth, product.depth)});
  }
}

}  // namespace

const cpu::PackedOps* packed_ops_table() {
  static constexpr cpu::PackedOps kTable{.pack = pack, .multiply = multiply};
  return &kTable;
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {

HWY_EXPORT(packed_ops_table);

const cpu::PackedOps& cpu::packed_ops() {
  static const PackedOps* const kChosen = HWY_DYNAMIC_DISPATCH(packed_ops_table)();
  return *kChosen;
}

}  // namespace scull
#endif
