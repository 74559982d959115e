#include "scull/backend/cpu/cubic_ops.h"

#include <algorithm>

#include "scull/backend/cpu/vector_ops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/backend/cpu/cubic_ops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

#include "scull/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {
namespace {

using cpu::CubicRows;
using Vector = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);

// A tile's sums fill most of the registers, as in packed_product.cpp.
constexpr int64_t kTileHeight = kHas32Registers ? 6 : 4;
constexpr int64_t kTileWidth = kHas32Registers ? 4 : 3;

/// Gives each variable a line of `width`, with zeros beyond the rows.
void turn_into_lines(const CubicRows& all, Range rows, int64_t width, int64_t stride,
                     float* lines) {
  const int64_t count = all.monomials.count;
  cpu::vector_ops().transpose(all.x + rows.begin * count, count, rows.size(), count, false, lines,
                              stride);
  cpu::vector_ops().fill_rows(0, count, width - rows.size(), lines + rows.size(), stride);
}

/// A matrix of coefficients times some of the variables' lines, and what becomes of the result.
struct Form {
  const float* coefficients;
  int64_t row_step;
  int64_t depth_step;
  int64_t depth;
  const float* variables;
  /// If given, each line of the result times its line here is added to `dot`.
  const float* partners;
  float* dot;
  /// If given, each line of the result times `factor` is added to its line here.
  float* spread;
  const float* factor;
};

template <int64_t kHeight, int64_t kVectors>
HWY_INLINE void apply_tile(const Form& form, int64_t first) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kSums = kHeight * kVectors;
  Vector sums[kSums];
#pragma GCC unroll 24
  for (int64_t i = 0; i < kSums; ++i) sums[i] = hn::Zero(kTag);
  const float* column = form.coefficients + first * form.row_step;
  for (int64_t k = 0; k < form.depth; ++k, column += form.depth_step) {
    Vector line[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      line[v] = hn::Load(kTag, form.variables + k * kWidth + v * kLanes);
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kSums; ++i) {
      const Vector coefficient = hn::Set(kTag, column[i / kVectors * form.row_step]);
      sums[i] = hn::MulAdd(coefficient, line[i % kVectors], sums[i]);
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) {
    const int64_t at = first * kWidth + v * kLanes;
    if (form.spread != nullptr) {
      const Vector factor = hn::Load(kTag, form.factor + v * kLanes);
#pragma GCC unroll 6
      for (int64_t i = 0; i < kHeight; ++i) {
        float* to = form.spread + at + i * kWidth;
        hn::Store(hn::MulAdd(sums[i * kVectors + v], factor, hn::Load(kTag, to)), kTag, to);
      }
    }
    if (form.partners != nullptr) {
      Vector dot = hn::Load(kTag, form.dot + v * kLanes);
#pragma GCC unroll 6
      for (int64_t i = 0; i < kHeight; ++i) {
        dot = hn::MulAdd(sums[i * kVectors + v], hn::Load(kTag, form.partners + at + i * kWidth),
                         dot);
      }
      hn::Store(dot, kTag, form.dot + v * kLanes);
    }
  }
}

template <int64_t kVectors, int64_t kHeight = kTileHeight>
HWY_INLINE void apply_from(const Form& form, int64_t first, int64_t height) {
  for (; first + kHeight <= height; first += kHeight) apply_tile<kHeight, kVectors>(form, first);
  if constexpr (kHeight > 1) apply_from<kVectors, kHeight - 1>(form, first, height);
}

template <int64_t kVectors = kTileWidth>
HWY_NOINLINE void apply(const Form form, int64_t height, int64_t width) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes) return apply<kVectors - 1>(form, height, width);
  }
  apply_from<kVectors>(form, 0, height);
}

/// Calls `work(rows, width, lines, room)` for each block of rows that one tile is wide enough for.
template <typename Work>
HWY_INLINE void for_each_block(const CubicRows& all, const Work& work) {
  for (int64_t begin = 0; begin < all.rows; begin += kTileWidth * kLanes) {
    const Range rows{begin, std::min(begin + kTileWidth * kLanes, all.rows)};
    const int64_t width = round_up(rows.size(), kLanes);
    turn_into_lines(all, rows, width, width, all.scratch);
    work(rows, width, all.scratch, all.scratch + all.monomials.count * width);
  }
}

// With C the matrix of j, the cubic is the sum over j of x[j] * <x[..j], C x[j..]>.

void values(const CubicRows& all, const float* coefficients, float* out) {
  const int64_t count = all.monomials.count;
  for_each_block(all, [&](Range rows, int64_t width, const float* x, float* dots) HWY_ATTR {
    std::fill_n(dots, count * width, 0);
    for (int64_t j = 0; j < count; ++j) {
      apply({coefficients + all.monomials.start(j), count - j, 1, count - j, x + j * width, x,
             dots + j * width},
            j + 1, width);
    }
    for_each_vector<float>(rows.size(), [&](int64_t row, auto lanes) SCULL_INLINE_LAMBDA {
      Vector total = hn::Zero(kTag);
      for (int64_t at = row; at < count * width; at += width) {
        total = hn::MulAdd(hn::Load(kTag, x + at), hn::Load(kTag, dots + at), total);
      }
      lanes.store(total, out + rows.begin + row);
    });
  });
}

void slopes(const CubicRows& all, const float* coefficients, float* out) {
  const int64_t count = all.monomials.count;
  for_each_block(all, [&](Range rows, int64_t width, const float* x, float* sums) HWY_ATTR {
    std::fill_n(sums, count * width, 0);
    for (int64_t j = 0; j < count; ++j) {
      const float* matrix = coefficients + all.monomials.start(j);
      const float* middle = x + j * width;
      apply({matrix, count - j, 1, count - j, middle, x, sums + j * width, sums, middle}, j + 1,
            width);
      apply({matrix, 1, count - j, j + 1, x, nullptr, nullptr, sums + j * width, middle}, count - j,
            width);
    }
    cpu::vector_ops().transpose(sums, width, count, rows.size(), false, out + rows.begin * count,
                                count);
  });
}

struct Corner {
  float* data;
  int64_t line_step;
  int64_t other_step;
};

/// Adds the inner products of some lines with some others to a corner of a matrix.
template <int64_t kHeight = kTileHeight, int64_t kOthers = kTileWidth>
HWY_NOINLINE void add_dots(const float* lines, int64_t height, const float* others,
                           int64_t other_count, int64_t width, const Corner& out) {
  if constexpr (kHeight > 1) {
    if (height < kHeight) {
      return add_dots<kHeight - 1, kOthers>(lines, height, others, other_count, width, out);
    }
  }
  if constexpr (kOthers > 1) {
    if (other_count < kOthers) {
      return add_dots<kHeight, kOthers - 1>(lines, height, others, other_count, width, out);
    }
  }
  constexpr int64_t kSums = kHeight * kOthers;
  Vector sums[kSums];
#pragma GCC unroll 24
  for (int64_t i = 0; i < kSums; ++i) sums[i] = hn::Zero(kTag);
  for (int64_t row = 0; row < width; row += kLanes) {
    Vector other[kOthers];
#pragma GCC unroll 4
    for (int64_t k = 0; k < kOthers; ++k)
      other[k] = hn::Load(kTag, others + k * cpu::kCubicLine + row);
#pragma GCC unroll 24
    for (int64_t i = 0; i < kSums; ++i) {
      const Vector line = hn::Load(kTag, lines + i / kOthers * cpu::kCubicLine + row);
      sums[i] = hn::MulAdd(line, other[i % kOthers], sums[i]);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < kSums; ++i) {
    out.data[i / kOthers * out.line_step + i % kOthers * out.other_step] +=
        hn::GetLane(hn::SumOfLanes(kTag, sums[i]));
  }
}

HWY_INLINE void multiply_lines(const float* a, const float* b, int64_t width, float* out) {
  for (int64_t i = 0; i < width; i += kLanes) {
    hn::Store(hn::Mul(hn::Load(kTag, a + i), hn::Load(kTag, b + i)), kTag, out + i);
  }
}

void add_moments(const CubicRows& all, const float* weights, int64_t middle, int64_t step,
                 float* out) {
  constexpr int64_t kLine = cpu::kCubicLine;
  constexpr int64_t kUnit = 16;
  const int64_t count = all.monomials.count;
  float* x = all.scratch;
  float* padded_weights = x + count * kLine;
  float* weighted = padded_weights + kLine;
  float* pairs = weighted + kLine;
  const auto blocks = static_cast<int>(ceil_div(all.rows, kLine - kUnit));
  for (int block = 0; block < blocks; ++block) {
    const Range rows = Share{block, blocks}.of(all.rows, kUnit);
    const int64_t width = round_up(rows.size(), kLanes);
    turn_into_lines(all, rows, width, kLine, x);
    std::fill(std::copy_n(weights + rows.begin, rows.size(), padded_weights),
              padded_weights + width, 0);
    for (int64_t j = middle; j < count; j += step) {
      multiply_lines(padded_weights, x + j * kLine, width, weighted);
      // The shorter side of the matrix takes the other factors, which leaves fewer to multiply.
      const bool by_first = j + 1 <= count - j;
      const Range near = by_first ? Range{0, j + 1} : Range{j, count};
      const Range far = by_first ? Range{j, count} : Range{0, j + 1};
      const int64_t near_step = by_first ? count - j : 1;
      const int64_t far_step = by_first ? 1 : count - j;
      for (int64_t i = 0; i < near.size(); i += kTileHeight) {
        const int64_t height = std::min(kTileHeight, near.size() - i);
        for (int64_t line = 0; line < height; ++line) {
          multiply_lines(weighted, x + (near.begin + i + line) * kLine, width,
                         pairs + line * kLine);
        }
        for (int64_t k = 0; k < far.size(); k += kTileWidth) {
          add_dots(
              pairs, height, x + (far.begin + k) * kLine, far.size() - k, width,
              {out + all.monomials.start(j) + i * near_step + k * far_step, near_step, far_step});
        }
      }
    }
  }
}

}  // namespace

const cpu::CubicOps* cubic_ops_table() {
  static constexpr cpu::CubicOps kTable{
      .values = values, .slopes = slopes, .add_moments = add_moments};
  return &kTable;
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {

HWY_EXPORT(cubic_ops_table);

const cpu::CubicOps& cpu::cubic_ops() {
  static const CubicOps* const kChosen = HWY_DYNAMIC_DISPATCH(cubic_ops_table)();
  return *kChosen;
}

}  // namespace scull
#endif
