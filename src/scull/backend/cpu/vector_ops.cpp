#include "scull/backend/cpu/vector_ops.h"

#include <algorithm>
#include <array>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/backend/cpu/vector_ops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

#include "scull/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {
namespace {

using cpu::BinaryOp;
using cpu::Loops;
using cpu::Strided;
using Vector = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;

HWY_INLINE float total(Vector v) { return hn::GetLane(hn::SumOfLanes(kTag, v)); }

template <BinaryOp kOp>
HWY_INLINE Vector apply(Vector a, Vector b) {
  if constexpr (kOp == BinaryOp::kAdd) {
    return hn::Add(a, b);
  } else if constexpr (kOp == BinaryOp::kSubtract) {
    return hn::Sub(a, b);
  } else if constexpr (kOp == BinaryOp::kMultiply) {
    return hn::Mul(a, b);
  } else if constexpr (kOp == BinaryOp::kKeepWherePositive) {
    return hn::IfThenElseZero(hn::Gt(b, hn::Zero(kTag)), a);
  } else if constexpr (kOp == BinaryOp::kAddThenRelu) {
    // Not Max, which would turn a NaN into 0 and hide it from the check on the loss.
    const Vector sum = hn::Add(a, b);
    return hn::IfThenZeroElse(hn::Lt(sum, hn::Zero(kTag)), sum);
  } else {
    return a;
  }
}

template <BinaryOp kOp, bool kRepeatA, bool kRepeatB>
void binary_loops(const Loops loops, const Strided a, const Strided b, float* out) {
  for (int64_t outer = 0; outer < loops.outer; ++outer) {
    const float* x = a.data + outer * a.outer;
    const float* y = b.data + outer * b.outer;
    for (int64_t middle = 0; middle < loops.middle; ++middle) {
      for_each_vector<float>(loops.inner, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
        lanes.store(apply<kOp>(kRepeatA ? hn::Set(kTag, *x) : lanes.load(x + i),
                               kRepeatB ? hn::Set(kTag, *y) : lanes.load(y + i)),
                    out + i);
      });
      x += a.middle;
      y += b.middle;
      out += loops.inner;
    }
  }
}

template <BinaryOp kOp>
void binary_for(const Loops& loops, const Strided& a, const Strided& b, float* out) {
  constexpr std::array kForms{binary_loops<kOp, false, false>, binary_loops<kOp, false, true>,
                              binary_loops<kOp, true, false>, binary_loops<kOp, true, true>};
  kForms[(a.inner == 0 ? 2 : 0) + (b.inner == 0 ? 1 : 0)](loops, a, b, out);
}

void binary(BinaryOp op, const Loops& loops, const Strided& a, const Strided& b, float* out) {
  using enum BinaryOp;
  switch (op) {
    case kAdd:
      return binary_for<kAdd>(loops, a, b, out);
    case kSubtract:
      return binary_for<kSubtract>(loops, a, b, out);
    case kMultiply:
      return binary_for<kMultiply>(loops, a, b, out);
    case kKeepWherePositive:
      return binary_for<kKeepWherePositive>(loops, a, b, out);
    case kAddThenRelu:
      return binary_for<kAddThenRelu>(loops, a, b, out);
    case kFirst:
      return binary_for<kFirst>(loops, a, b, out);
  }
}

void sigmoid(const float* x, int64_t count, float* out) {
  for_each_vector<float>(count, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector z = lanes.load(x + i);
    const Vector one = hn::Set(kTag, 1.0F);
    // exp(-|z|) cannot overflow, and is 0 well before the bound.
    const Vector small = hn::Exp(kTag, hn::Neg(hn::Min(hn::Abs(z), hn::Set(kTag, 104.0F))));
    const Vector numerator = hn::IfThenElse(hn::Lt(z, hn::Zero(kTag)), small, one);
    lanes.store(hn::IfThenElse(hn::IsNaN(z), z, hn::Div(numerator, hn::Add(one, small))), out + i);
  });
}

void sum_contiguous(const Loops loops, const Strided x, bool accumulate, float* out) {
  for (int64_t outer = 0; outer < loops.outer; ++outer) {
    const float* row = x.data + outer * x.outer;
    Vector sums = hn::Zero(kTag);
    for_each_vector<float>(loops.middle, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      sums = hn::Add(sums, lanes.load(row + i));
    });
    out[outer] = (accumulate ? out[outer] : 0) + total(sums);
  }
}

void sum(const Loops& loops, const Strided& x, bool accumulate, float* out) {
  if (loops.inner == 1 && x.middle == 1) return sum_contiguous(loops, x, accumulate, out);
  const int64_t count = loops.middle;
  const int64_t stride = x.middle;
  for (int64_t outer = 0; outer < loops.outer; ++outer, out += loops.inner) {
    const float* block = x.data + outer * x.outer;
    for_each_vector<float>(loops.inner, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      // Two sums hide the latency of an addition.
      Vector even = accumulate ? lanes.load(out + i) : hn::Zero(kTag);
      Vector odd = hn::Zero(kTag);
      int64_t k = 0;
      for (; k + 1 < count; k += 2) {
        even = hn::Add(even, lanes.load(block + k * stride + i));
        odd = hn::Add(odd, lanes.load(block + (k + 1) * stride + i));
      }
      if (k < count) even = hn::Add(even, lanes.load(block + k * stride + i));
      lanes.store(hn::Add(even, odd), out + i);
    });
  }
}

void copy_rows(const float* from, int64_t from_stride, int64_t rows, int64_t width, float* to,
               int64_t to_stride) {
  if (width == 1) {
    for (int64_t row = 0; row < rows; ++row) to[row * to_stride] = from[row * from_stride];
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    copy_elements(from + row * from_stride, width, to + row * to_stride);
  }
}

#if HWY_TARGET == HWY_SCALAR
constexpr int64_t kSquareSide = 1;

template <bool kAccumulate>
void transpose_square(const float* from, int64_t /*from_stride*/, float* to, int64_t /*stride*/) {
  *to = kAccumulate ? *to + *from : *from;
}
#else
constexpr int64_t kSquareSide = 4;

template <bool kAccumulate>
HWY_INLINE void transpose_square(const float* from, int64_t from_stride, float* to,
                                 int64_t to_stride) {
  const hn::FixedTag<float, kSquareSide> tag;
  const auto store = [&](int64_t line, auto values) SCULL_INLINE_LAMBDA {
    float* at = to + line * to_stride;
    hn::StoreU(kAccumulate ? hn::Add(hn::LoadU(tag, at), values) : values, tag, at);
  };
  const auto a = hn::LoadU(tag, from);
  const auto b = hn::LoadU(tag, from + from_stride);
  const auto c = hn::LoadU(tag, from + 2 * from_stride);
  const auto d = hn::LoadU(tag, from + 3 * from_stride);
  const auto low_ac = hn::InterleaveLower(tag, a, c);
  const auto low_bd = hn::InterleaveLower(tag, b, d);
  const auto high_ac = hn::InterleaveUpper(tag, a, c);
  const auto high_bd = hn::InterleaveUpper(tag, b, d);
  store(0, hn::InterleaveLower(tag, low_ac, low_bd));
  store(1, hn::InterleaveUpper(tag, low_ac, low_bd));
  store(2, hn::InterleaveLower(tag, high_ac, high_bd));
  store(3, hn::InterleaveUpper(tag, high_ac, high_bd));
}
#endif

template <bool kAccumulate>
void transpose_in_squares(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                          float* to, int64_t to_stride) {
  const int64_t whole_rows = rows - rows % kSquareSide;
  const int64_t whole_columns = columns - columns % kSquareSide;
  // A band of rows fills a cache line of each line of the result.
  constexpr int64_t kBand = kCacheLine / sizeof(float);
  for (int64_t band = 0; band < whole_rows; band += kBand) {
    for (int64_t j = 0; j < whole_columns; j += kSquareSide) {
      for (int64_t i = band; i < std::min(band + kBand, whole_rows); i += kSquareSide) {
        transpose_square<kAccumulate>(from + i * from_stride + j, from_stride,
                                      to + j * to_stride + i, to_stride);
      }
    }
  }
  for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      float& out = to[j * to_stride + i];
      out = kAccumulate ? out + from[i * from_stride + j] : from[i * from_stride + j];
    }
  }
}

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
               bool accumulate, float* to, int64_t to_stride) {
  (accumulate ? transpose_in_squares<true> : transpose_in_squares<false>)(from, from_stride, rows,
                                                                          columns, to, to_stride);
}

void fill_rows(float value, int64_t rows, int64_t width, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
      lanes.store(hn::Set(kTag, value), to + i);
    });
  }
}

void gather_rows(const float* rows, const int32_t* index, int64_t count, int64_t width,
                 float* out) {
  if (width == 1) {
    for (int64_t k = 0; k < count; ++k) out[k] = index[k] < 0 ? 0 : rows[index[k]];
    return;
  }
  for (int64_t k = 0; k < count; ++k, out += width) {
    if (index[k] < 0) {
      fill_rows(0, 1, width, out, 0);
    } else {
      copy_elements(rows + index[k] * width, width, out);
    }
  }
}

void scatter_rows(const float* x, const int32_t* index, int64_t count, int64_t width, Range owned,
                  bool accumulate, float* out) {
  if (!accumulate) fill_rows(0, 1, owned.size() * width, out + owned.begin * width, 0);
  constexpr int64_t kBlock = 512;
  std::array<int32_t, kBlock> ours;
  for (int64_t begin = 0; begin < count; begin += kBlock) {
    // Without a branch, since ownership is as good as random.
    int64_t found = 0;
    for (int64_t k = begin; k < std::min(count, begin + kBlock); ++k) {
      ours[found] = static_cast<int32_t>(k - begin);
      found += static_cast<uint64_t>(index[k] - owned.begin) < static_cast<uint64_t>(owned.size());
    }
    for (int64_t n = 0; n < found; ++n) {
      const float* from = x + (begin + ours[n]) * width;
      float* to = out + index[begin + ours[n]] * width;
      if (width == 1) {
        *to += *from;
        continue;
      }
      for_each_vector<float>(width, [=](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
        lanes.store(hn::Add(lanes.load(to + i), lanes.load(from + i)), to + i);
      });
    }
  }
}

void pair_products(const float* x, int64_t rows, int64_t width, float* out) {
  for (int64_t row = 0; row < rows; ++row, x += width) {
    for (int64_t i = 0; i < width; out += width - i, ++i) {
      const float* rest = x + i;
      const Vector first = hn::Set(kTag, *rest);
      for_each_vector<float>(width - i, [&](int64_t j, auto lanes) SCULL_INLINE_LAMBDA {
        lanes.store(hn::Mul(first, lanes.load(rest + j)), out + j);
      });
    }
  }
}

/// Returns `<line, right>`, and adds `weight * line` to `sums`.
HWY_INLINE float dot_and_add(const float* line, int64_t width, const float* right, float weight,
                             float* sums) {
  Vector dot = hn::Zero(kTag);
  for_each_vector<float>(width, [&](int64_t j, auto lanes) SCULL_INLINE_LAMBDA {
    const Vector values = lanes.load(line + j);
    dot = hn::MulAdd(values, lanes.load(right + j), dot);
    lanes.store(hn::MulAdd(values, hn::Set(kTag, weight), lanes.load(sums + j)), sums + j);
  });
  return total(dot);
}

void pair_products_gradient(const float* x, const float* incoming, int64_t rows, int64_t width,
                            float* out) {
  const int64_t pairs = width * (width + 1) / 2;
  fill_rows(0, 1, rows * width, out, 0);
  // Rows are the inner loop, so that no load waits for the overlapping store just before it.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t begin = 0; begin < rows; begin += kRowsAtOnce) {
    for (int64_t i = 0, offset = 0; i < width; offset += width - i, ++i) {
      std::array<float, kRowsAtOnce> dots;
      const int64_t count = std::min(kRowsAtOnce, rows - begin);
      for (int64_t k = 0; k < count; ++k) {
        const int64_t at = (begin + k) * width + i;
        dots[k] = dot_and_add(incoming + (begin + k) * pairs + offset, width - i, x + at, x[at],
                              out + at);
      }
      for (int64_t k = 0; k < count; ++k) out[(begin + k) * width + i] += dots[k];
    }
  }
}

void contract_both_ways(const float* matrix, int64_t count, int64_t width, const float* left,
                        const float* right, float* row_sums, float* column_sums) {
  for (int64_t i = 0; i < count; ++i) {
    row_sums[i] = dot_and_add(matrix + i * width, width, right, left[i], column_sums);
  }
}

void to_bfloat16(const float* x, int64_t count, uint16_t* out) {
  const hn::RebindToUnsigned<decltype(kTag)> wide;
  const hn::Rebind<uint16_t, decltype(kTag)> narrow;
  const auto width = static_cast<int64_t>(hn::Lanes(kTag));
  for_each_vector<float>(count, [&](int64_t i, auto lanes) SCULL_INLINE_LAMBDA {
    const auto bits = hn::BitCast(wide, lanes.load(x + i));
    const auto to_even = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    const auto rounded = hn::TruncateTo(
        narrow, hn::ShiftRight<16>(hn::Add(hn::Add(bits, to_even), hn::Set(wide, 0x7fff))));
    if (i + width <= count) return hn::StoreU(rounded, narrow, out + i);
    std::array<uint16_t, hn::MaxLanes(kTag)> last;
    hn::StoreU(rounded, narrow, last.data());
    std::copy_n(last.begin(), count - i, out + i);
  });
}

}  // namespace

const cpu::VectorOps* vector_ops_table() {
  static constexpr cpu::VectorOps kTable{
      .binary = binary,
      .sigmoid = sigmoid,
      .sum = sum,
      .copy_rows = copy_rows,
      .transpose = transpose,
      .fill_rows = fill_rows,
      .gather_rows = gather_rows,
      .scatter_rows = scatter_rows,
      .pair_products = pair_products,
      .pair_products_gradient = pair_products_gradient,
      .contract_both_ways = contract_both_ways,
      .to_bfloat16 = to_bfloat16,
  };
  return &kTable;
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {

HWY_EXPORT(vector_ops_table);

const cpu::VectorOps& cpu::vector_ops() {
  static const VectorOps* const kChosen = HWY_DYNAMIC_DISPATCH(vector_ops_table)();
  return *kChosen;
}

}  // namespace scull
#endif
