// Helpers for kernels written once over Highway's vector types. Highway compiles a kernel file once
// per instruction set, so this guard toggles instead of firing once.
#if defined(SCULL_BASE_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_BASE_SIMD_INL_H
#undef SCULL_BASE_SIMD_INL_H
#else
#define SCULL_BASE_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

// A lambda that handles vectors needs the instruction set of the function around it.
#undef SCULL_INLINE_LAMBDA
#define SCULL_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 != 0;

/// Loads and stores whole vectors.
template <typename T>
struct WholeVector {
  hn::ScalableTag<T> tag;

  HWY_INLINE auto load(const T* from) const { return hn::LoadU(tag, from); }
  HWY_INLINE void store(hn::Vec<hn::ScalableTag<T>> vector, T* to) const {
    hn::StoreU(vector, tag, to);
  }
};

#if HWY_TARGET != HWY_SCALAR
/// Stores the first `count` lanes, which are fewer than all.
template <typename Tag, typename Vector, typename T>
HWY_INLINE void store_by_halves(Tag /*tag*/, Vector vector, size_t count, T* to) {
  if constexpr (hn::MaxLanes(Tag()) > 1) {
    const hn::Half<Tag> half;
    constexpr size_t kHalf = hn::MaxLanes(half);
    auto rest = hn::LowerHalf(half, vector);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, to);
      to += kHalf;
      rest = hn::UpperHalf(half, vector);
    }
    store_by_halves(half, rest, count, to);
  }
}
#endif

/// Loads and stores the first `count` lanes, and touches no memory beyond them. The other lanes
/// load as zero.
template <typename T>
struct PartVector {
  hn::ScalableTag<T> tag;
  size_t count;

  HWY_INLINE auto load(const T* from) const {
#if HWY_TARGET <= HWY_AVX2 && !HWY_IS_ASAN
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
#else
    HWY_ALIGN T lanes[hn::MaxLanes(hn::ScalableTag<T>())] = {};
    for (size_t i = 0; i < count; ++i) lanes[i] = from[i];
    return hn::Load(tag, lanes);
#endif
  }

  HWY_INLINE void store(hn::Vec<hn::ScalableTag<T>> vector, T* to) const {
#if HWY_TARGET <= HWY_AVX3 && !HWY_IS_ASAN
    hn::BlendedStore(vector, hn::FirstN(tag, count), tag, to);
#elif HWY_TARGET != HWY_SCALAR
    // AVX2 has a masked store too, but on AMD's processors it is several times slower than this.
    store_by_halves(tag, vector, count, to);
#else
    if (count > 0) hn::StoreU(vector, tag, to);
#endif
  }
};

/// Calls `body(offset, lanes)` along `count` elements, where `lanes` is one of the two types above.
template <typename T, typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  const auto width = static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>()));
  int64_t i = 0;
  for (; i + width <= count; i += width) body(i, WholeVector<T>{});
  if (i < count) body(i, PartVector<T>{{}, static_cast<size_t>(count - i)});
}

/// For short rows, where a call of memcpy would cost more than the copy.
template <typename T>
HWY_INLINE void copy_elements(const T* from, int64_t count, T* to) {
  for_each_vector<T>(count, [=](int64_t i, auto lanes)
                                SCULL_INLINE_LAMBDA { lanes.store(lanes.load(from + i), to + i); });
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
