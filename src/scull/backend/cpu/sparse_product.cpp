#include "scull/backend/cpu/sparse_product.h"

#include <algorithm>
#include <bit>

#include "scull/backend/cpu/vector_ops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/backend/cpu/sparse_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

#include "scull/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {
namespace {

using cpu::Matrix;
using cpu::Product;
using Vector = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);

// One row's sums for a panel of columns fill the registers, and each nonzero adds a line of the
// dense operand to them. Every multiplication thus needs a load, so a block of those lines must
// stay in an L1 cache of 32 kB while all rows pass it.
constexpr int64_t kPanelVectors = 13;
constexpr int64_t kBlockDepth = kLanes > 8 ? 32 : 64;
// A larger product is cut into pieces, so that the room has a fixed size.
constexpr int64_t kPieceRows = 256;
constexpr int64_t kPieceDepth = 512;

struct alignas(kCacheLine) Room {
  float block[kBlockDepth * kPanelVectors * kLanes];
  float sums[kPieceRows * kPanelVectors * kLanes];
  /// A sparse operand that came transposed. The padding spreads its rows over the cache's sets.
  float upright[kPieceRows * (kPieceDepth + 16)];
  /// For each block and row, a bit for each nonzero.
  uint64_t nonzeros[kPieceDepth / kBlockDepth * kPieceRows];
};

/// `out = sparse * dense`, where `out` too may be stored transposed.
struct Oriented {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix sparse;
  Matrix dense;
  float* out;
  int64_t out_stride;
  bool is_out_transposed;
  bool accumulate;
};

const float* element(const Matrix& matrix, int64_t row, int64_t column) {
  return matrix.data +
         (matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column);
}

/// Of up to 64 values. A NaN counts, so that it reaches the result.
HWY_INLINE uint64_t find_nonzeros(const float* values, int64_t count) {
  uint64_t found = 0;
  for_each_vector<float>(count, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    uint64_t bits = 0;
    hn::StoreMaskBits(kTag, hn::Not(hn::Eq(lanes.load(values + i), hn::Zero(kTag))),
                      reinterpret_cast<uint8_t*>(&bits));
    found |= bits << i;
  });
  return found;
}

/// One block's work for all rows.
struct Block {
  const float* sparse;
  int64_t stride;
  const uint64_t* nonzeros;
  int64_t rows;
  bool is_first;
};

template <int64_t kVectors>
void add_block(const Block block, Room& room) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* values = block.sparse;
  float* sums_of_row = room.sums;
  for (int64_t row = 0; row < block.rows; ++row, values += block.stride, sums_of_row += kWidth) {
    // As in packed_product.cpp, they stay in registers only as a plain array in unrolled loops.
    Vector sums[kVectors];
#pragma GCC unroll 13
    for (int64_t v = 0; v < kVectors; ++v) {
      sums[v] = block.is_first ? hn::Zero(kTag) : hn::Load(kTag, sums_of_row + v * kLanes);
    }
    for (uint64_t left = block.nonzeros[row]; left != 0; left &= left - 1) {
      const auto k = static_cast<size_t>(std::countr_zero(left));
      const Vector value = hn::Set(kTag, values[k]);
      const float* line = room.block + k * kWidth;
#pragma GCC unroll 13
      for (int64_t v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(value, hn::Load(kTag, line + v * kLanes), sums[v]);
      }
    }
#pragma GCC unroll 13
    for (int64_t v = 0; v < kVectors; ++v) hn::Store(sums[v], kTag, sums_of_row + v * kLanes);
  }
}

template <int64_t kVectors = kPanelVectors>
HWY_INLINE void add_block_of(int64_t vectors, const Block& block, Room& room) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return add_block_of<kVectors - 1>(vectors, block, room);
  }
  add_block<kVectors>(block, room);
}

/// Lanes beyond the columns keep what they held. Their sums are never read.
void load_block(const Matrix& dense, Range depth, Range columns, int64_t width, float* block) {
  const float* from = element(dense, depth.begin, columns.begin);
  if (dense.transposed) {
    cpu::vector_ops().transpose(from, dense.stride, columns.size(), depth.size(), false, block,
                                width);
  } else {
    cpu::vector_ops().copy_rows(from, dense.stride, depth.size(), columns.size(), block, width);
  }
}

void store_panel(const Oriented& p, Range rows, Range columns, bool accumulate, const float* sums,
                 int64_t width) {
  if (p.is_out_transposed) {
    return cpu::vector_ops().transpose(sums, width, rows.size(), columns.size(), accumulate,
                                       p.out + columns.begin * p.out_stride + rows.begin,
                                       p.out_stride);
  }
  for (int64_t row = rows.begin; row < rows.end; ++row, sums += width) {
    float* out = p.out + row * p.out_stride + columns.begin;
    for_each_vector<float>(columns.size(), [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      const Vector sum = hn::Load(kTag, sums + i);
      lanes.store(accumulate ? hn::Add(lanes.load(out + i), sum) : sum, out + i);
    });
  }
}

int panel_count(int64_t columns) {
  return static_cast<int>(ceil_div(columns, kPanelVectors * kLanes));
}

void multiply_piece(const Oriented& p, Range rows, Range depth, Room& room) {
  const float* sparse = element(p.sparse, rows.begin, depth.begin);
  int64_t stride = p.sparse.stride;
  if (p.sparse.transposed) {
    const int64_t padded = round_up(depth.size(), 32) + 16;
    cpu::vector_ops().transpose(sparse, stride, depth.size(), rows.size(), false, room.upright,
                                padded);
    sparse = room.upright;
    stride = padded;
  }
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (int64_t k = 0; k < depth.size(); k += kBlockDepth) {
      room.nonzeros[k / kBlockDepth * kPieceRows + row] =
          find_nonzeros(sparse + row * stride + k, std::min(kBlockDepth, depth.size() - k));
    }
  }
  const int panels = panel_count(p.columns);
  for (int panel = 0; panel < panels; ++panel) {
    const Range columns = Share{panel, panels}.of(p.columns, kLanes);
    const int64_t vectors = ceil_div(columns.size(), kLanes);
    for (int64_t k = 0; k < depth.size(); k += kBlockDepth) {
      const Range lines{depth.begin + k, std::min(depth.begin + k + kBlockDepth, depth.end)};
      load_block(p.dense, lines, columns, vectors * kLanes, room.block);
      add_block_of(
          vectors,
          {sparse + k, stride, room.nonzeros + k / kBlockDepth * kPieceRows, rows.size(), k == 0},
          room);
    }
    store_panel(p, rows, columns, p.accumulate || depth.begin > 0, room.sums, vectors * kLanes);
  }
}

/// The share of nonzeros in some evenly spaced lines of the sparse operand.
double density(const Oriented& p) {
  constexpr int64_t kSampledLines = 8;
  const int64_t lines = p.sparse.transposed ? p.depth : p.rows;
  const int64_t length = p.sparse.transposed ? p.rows : p.depth;
  int64_t nonzeros = 0;
  for (int64_t sample = 0; sample < kSampledLines; ++sample) {
    const float* line = p.sparse.data + sample * lines / kSampledLines * p.sparse.stride;
    for (int64_t i = 0; i < length; i += 64) {
      nonzeros += std::popcount(find_nonzeros(line + i, std::min<int64_t>(64, length - i)));
    }
  }
  return static_cast<double>(nonzeros) / static_cast<double>(kSampledLines * length);
}

/// The time that it would take, as a share of a dense product's at the processor's peak.
double estimate_time(const Oriented& p) {
  constexpr int64_t kShortestSide = 32;
  if (p.rows < kShortestSide || p.depth < kShortestSide) return 1;
  // Costs are in vector multiplications, for one value of the sparse operand and one panel.
  const double panels = panel_count(p.columns);
  const double vectors = static_cast<double>(p.columns) / kLanes / panels;
  constexpr double kLatency = 10;
  const double adding = density(p) * std::max(vectors + 2, kLatency);
  const double moving_sums = (2 * vectors + 12) / kBlockDepth;
  const double finding = (p.sparse.transposed ? 1.5 : 0.5) / panels;
  const auto moving = [&](bool is_transposed, int64_t uses) {
    return (is_transposed ? kLanes : 2) * vectors / static_cast<double>(uses);
  };
  return (adding + moving_sums + finding +
          moving(p.dense.transposed, std::min(p.rows, kPieceRows)) +
          moving(p.is_out_transposed, std::min(p.depth, kPieceDepth))) /
         vectors;
}

Matrix flipped(const Matrix& matrix) { return {matrix.data, matrix.stride, !matrix.transposed}; }

}  // namespace

bool sparse_product(const Product& product) {
  thread_local const Buffer memory(sizeof(Room));
  Oriented p{product.rows, product.columns,    product.depth, product.a,         product.b,
             product.out,  product.out_stride, false,         product.accumulate};
  double time = estimate_time(p);
  // In a weight's gradient, either operand may be the one with zeros.
  if (product.a.transposed) {
    const Oriented mirrored{p.columns, p.rows,       p.depth, flipped(p.dense), flipped(p.sparse),
                            p.out,     p.out_stride, true,    p.accumulate};
    if (const double other = estimate_time(mirrored); other < time) {
      p = mirrored;
      time = other;
    }
  }
  // On Zen 2 the estimate is about a seventh too low. The rest is a margin for other processors.
  constexpr double kWorthwhile = 0.75;
  if (time > kWorthwhile) return false;
  const auto pieces = static_cast<int>(ceil_div(p.rows, kPieceRows));
  for (int piece = 0; piece < pieces; ++piece) {
    for (int64_t k = 0; k < p.depth; k += kPieceDepth) {
      multiply_piece(p, Share{piece, pieces}.of(p.rows, 16),
                     {k, std::min(k + kPieceDepth, p.depth)}, *memory.as<Room>());
    }
  }
  return true;
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {

HWY_EXPORT(sparse_product);

bool cpu::multiply_if_sparse(const Product& product) {
  const bool is_empty = product.rows == 0 || product.columns == 0;
  return !is_empty && !product.bfloat16 && HWY_DYNAMIC_DISPATCH(sparse_product)(product);
}

}  // namespace scull
#endif
