#include "scull/backend/cpu/image_products.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "scull/base/random.h"

namespace scull::test {
namespace {

/// Small whole numbers, whose products are exact in any order.
std::vector<float> whole_numbers(int64_t count, double density, Random& random) {
  std::vector<float> values(count);
  for (float& value : values) {
    value = random.uniform() < density ? static_cast<float>(2 * random.below(4)) - 3 : 0;
  }
  return values;
}

struct Convolving {
  int64_t rows;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t window;
  int64_t outputs;
  ops::Sliding sliding;
};

void expect_patches_equal_primitives(const Convolving& one, double density) {
  const ops::ImageWindows sizes({batch_dim(), one.height, one.width, one.channels},
                                {one.window, one.window, one.channels, one.outputs},
                                {{"stride", one.sliding.stride}, {"padding", one.sliding.padding}});
  Random random(one.channels);
  const auto images =
      whole_numbers(one.rows * one.height * one.width * one.channels, density, random);
  const auto filters =
      whole_numbers(one.window * one.window * one.channels * one.outputs, 1, random);
  const auto incoming = whole_numbers(
      one.rows * sizes.result_height() * sizes.result_width() * one.outputs, density, random);
  const auto result = [&](void (*way)(const cpu::ImageWork&), size_t size, bool accumulate) {
    std::vector<float> out(size, accumulate ? 5 : NAN);
    way({sizes, one.rows, images.data(), filters.data(), incoming.data(), out.data(), accumulate});
    return out;
  };
  EXPECT_EQ(result(cpu::convolve_patches, incoming.size(), false),
            result(cpu::convolve_images, incoming.size(), false));
  EXPECT_EQ(result(cpu::convolved_patches_gradient, images.size(), false),
            result(cpu::convolved_images_gradient, images.size(), false));
  for (const bool accumulate : {false, true}) {
    EXPECT_EQ(result(cpu::patch_filters_gradient, filters.size(), accumulate),
              result(cpu::image_filters_gradient, filters.size(), accumulate));
  }
}

TEST(CpuImageProducts, EqualOneDnnsConvolutions) {
  const std::vector<Convolving> cases{
      {1, 1, 1, 16, 3, 5, {.padding = 1}},
      {3, 5, 4, 17, 3, 33, {.padding = 1}},
      {2, 9, 12, 20, 5, 50, {}},
      {2, 9, 8, 3, 7, 8, {.stride = 2, .padding = 3}},
      // Some pixels lie in no window.
      {3, 7, 8, 16, 2, 9, {.stride = 3}},
      {3, 7, 7, 40, 1, 48, {.stride = 2}},
      // Some windows have only padding.
      {2, 3, 4, 16, 1, 6, {.padding = 2}},
      // More places than a block, which ends within an image.
      {7, 13, 12, 16, 3, 104, {.padding = 1}},
      {7, 13, 12, 104, 1, 110, {}},
  };
  for (size_t index = 0; index < cases.size(); ++index) {
    for (const double density : {1.0, 0.05}) {
      SCOPED_TRACE(fmt::format("case {} at a density of {}", index, density));
      expect_patches_equal_primitives(cases[index], density);
    }
  }
}

}  // namespace
}  // namespace scull::test
