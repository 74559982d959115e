#include "scull/backend/cpu/sparse_product.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "scull/base/random.h"

namespace scull::test {
namespace {

/// Small whole numbers, whose products are exact in any order. Lines have a gap after them.
struct Operand {
  std::vector<float> values;
  int64_t stride;
  bool transposed;

  Operand(int64_t rows, int64_t columns, bool is_transposed, double density, Random& random)
      : stride((is_transposed ? rows : columns) + 3), transposed(is_transposed) {
    values.assign((is_transposed ? columns : rows) * stride, NAN);
    for (int64_t i = 0; i < rows * columns; ++i) {
      const auto value = static_cast<float>(2 * random.below(8)) - 7;
      at(i / columns, i % columns) = random.uniform() < density ? value : 0;
    }
  }

  float& at(int64_t row, int64_t column) {
    return values[transposed ? column * stride + row : row * stride + column];
  }
  cpu::Matrix matrix() const { return {values.data(), stride, transposed}; }
};

struct Sides {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

struct SparseCase {
  Sides sides;
  Operand a;
  Operand b;
  Operand out;

  cpu::Product product(bool accumulate) {
    return {sides.rows, sides.columns,     sides.depth, a.matrix(),
            b.matrix(), out.values.data(), out.stride,  accumulate};
  }
};

/// `layout` has a bit for each operand that is transposed.
SparseCase sparse_case(Sides sides, int layout, double a_density, double b_density) {
  Random random(layout);
  return {sides,
          {sides.rows, sides.depth, (layout & 1) != 0, a_density, random},
          {sides.depth, sides.columns, (layout & 2) != 0, b_density, random},
          {sides.rows, sides.columns, false, 1, random}};
}

void expect_exact(SparseCase one, bool accumulate) {
  Operand expected = one.out;
  cpu::Product dense = one.product(accumulate);
  dense.out = expected.values.data();
  cpu::multiply(dense);
  ASSERT_TRUE(cpu::multiply_if_sparse(one.product(accumulate)));
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const float wanted = expected.values[i];
    ASSERT_TRUE(std::isnan(wanted) ? std::isnan(one.out.values[i]) : one.out.values[i] == wanted)
        << i;
  }
}

TEST(CpuSparseProduct, EqualsTheDenseOneAtEveryEdge) {
  for (const Sides sides : {Sides{256, 208, 128}, {257, 131, 577}, {150, 419, 193}}) {
    for (int layout = 0; layout < 4; ++layout) {
      SCOPED_TRACE(fmt::format("{} x {} x {}, {}", sides.rows, sides.columns, sides.depth, layout));
      for (const bool accumulate : {false, true}) {
        expect_exact(sparse_case(sides, layout, 0.05, 1), accumulate);
        if (layout == 1) expect_exact(sparse_case(sides, layout, 1, 0.05), accumulate);
      }
    }
  }
}

TEST(CpuSparseProduct, TakesEveryWidthOfPanel) {
  for (int64_t columns = 64; columns < 230; columns += 3) {
    SCOPED_TRACE(columns);
    expect_exact(sparse_case({64, columns, 70}, 0, 0.01, 1), false);
  }
}

TEST(CpuSparseProduct, LeavesDenseOperandsAndBfloat16Alone) {
  EXPECT_FALSE(cpu::multiply_if_sparse(sparse_case({256, 208, 128}, 1, 0.9, 1).product(false)));
  SparseCase sparse = sparse_case({256, 208, 128}, 0, 0.05, 1);
  cpu::Product rounded = sparse.product(false);
  rounded.bfloat16 = true;
  EXPECT_FALSE(cpu::multiply_if_sparse(rounded));
}

TEST(CpuSparseProduct, PassesNanOn) {
  SparseCase one = sparse_case({256, 208, 128}, 0, 0.05, 1);
  one.a.at(7, 100) = NAN;
  ASSERT_TRUE(cpu::multiply_if_sparse(one.product(false)));
  EXPECT_TRUE(std::isnan(one.out.at(7, 207)));
  EXPECT_FALSE(std::isnan(one.out.at(8, 0)));
}

}  // namespace
}  // namespace scull::test
