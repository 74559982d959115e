#include "scull/base/half.h"

#include <gtest/gtest.h>

namespace scull::test {
namespace {

TEST(Half, RoundsToTheNearestAndTiesToEven) {
  for (uint16_t half = 0; half < 0x7bff; ++half) {
    const float tie = (from_half(half) + from_half(half + 1)) / 2;
    ASSERT_EQ(to_half(from_half(half)), half);
    ASSERT_EQ(to_half(-from_half(half)), half | 0x8000);
    ASSERT_EQ(to_half(std::nextafter(tie, 0.0F)), half);
    ASSERT_EQ(to_half(tie), half + half % 2);
    ASSERT_EQ(to_half(std::nextafter(tie, INFINITY)), half + 1);
  }
}

TEST(Half, HasTheRangeOfFloat16) {
  EXPECT_EQ(from_half(1), kLeastHalf);
  EXPECT_EQ(from_half(0xc100), -2.5F);
  EXPECT_EQ(from_half(to_half(65519)), kLargestHalf);
  EXPECT_EQ(from_half(to_half(65520)), INFINITY);
  EXPECT_EQ(from_half(to_half(-1e30F)), -INFINITY);
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
}

}  // namespace
}  // namespace scull::test
