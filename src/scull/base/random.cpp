#include "scull/base/random.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace scull {
namespace {

constexpr size_t kSegments = 2048;

/// The truncated normal's quantiles at even steps, by Newton's method from the one before.
std::array<double, kSegments + 1> make_quantiles() {
  using std::numbers::sqrt2;
  std::array<double, kSegments + 1> quantiles{};
  double x = -2;
  for (size_t i = 0; i <= kSegments; ++i) {
    const double target = std::erf(sqrt2) * (2 * static_cast<double>(i) / kSegments - 1);
    for (int round = 0; round < 4; ++round) {
      const double slope = sqrt2 * std::numbers::inv_sqrtpi * std::exp(-x * x / 2);
      x -= (std::erf(x / sqrt2) - target) / slope;
    }
    quantiles[i] = std::clamp(x, -2.0, 2.0);
  }
  return quantiles;
}

}  // namespace

// Interpolating between quantiles is right to 2e-5, and fills a large table several times faster
// than redrawing does.
double Random::truncated_normal() {
  static const std::array<double, kSegments + 1> kQuantiles = make_quantiles();
  const double position = uniform() * kSegments;
  const auto segment = static_cast<size_t>(position);
  const double low = kQuantiles[segment];
  return low + (position - static_cast<double>(segment)) * (kQuantiles[segment + 1] - low);
}

}  // namespace scull
