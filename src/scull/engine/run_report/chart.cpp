#include "scull/engine/run_report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "scull/engine/run_report/html.h"

namespace scull {
namespace {

constexpr double kWidth = 440;
constexpr double kHeight = 290;
constexpr double kLeft = 60;
constexpr double kRight = kWidth - 28;
constexpr double kTop = 24;
constexpr double kBottom = kHeight - 40;
constexpr size_t kMostDots = 40;
constexpr std::array kColours{"#2563b0", "#d9730d"};

bool is_finite(const Point& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

struct Extent {
  double least = INFINITY;
  double most = -INFINITY;

  void include(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
};

/// An extent, widened to round ticks and laid between two positions.
class Axis {
 public:
  Axis(Extent extent, double least_step, double from, double to) : from_(from), to_(to) {
    const double size = std::max(std::abs(extent.least), std::abs(extent.most));
    if (extent.most - extent.least <= 1e-4 * size) {
      const double margin = size == 0 ? 1 : size / 10;
      extent = {extent.least - (size == 0 ? 0 : margin), extent.most + margin};
    }
    const double rough = (extent.most - extent.least) / 6;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double multiple : {10, 5, 2, 1}) {
      if (multiple * power >= rough) step_ = std::max(multiple * power, least_step);
    }
    first_ = std::floor(extent.least / step_ + 1e-9);
    steps_ = std::max(1, static_cast<int>(std::ceil(extent.most / step_ - first_ - 1e-9)));
  }

  double position(double value) const {
    return from_ + (to_ - from_) * (value / step_ - first_) / steps_;
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int tick = 0; tick <= steps_; ++tick) values.push_back((first_ + tick) * step_);
    return values;
  }

 private:
  double from_;
  double to_;
  double step_ = 1;
  double first_ = 0;  // In steps.
  int steps_ = 1;
};

std::string line(Point from, Point to, std::string_view style) {
  return fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" {}/>)", from.x,
                     from.y, to.x, to.y, style);
}

std::string label(Point at, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#5b6470") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)", at.x,
                     at.y, anchor, colour, html::escape(text));
}

std::string grid(const Axis& x_axis, const Axis& y_axis) {
  constexpr std::string_view kFaint = R"(stroke="#e6e9ed")";
  std::string svg;
  for (const double tick : x_axis.ticks()) {
    const double x = x_axis.position(tick);
    svg += line({x, kTop}, {x, kBottom}, kFaint) +
           label({x, kBottom + 16}, "middle", fmt::format("{:g}", tick));
  }
  for (const double tick : y_axis.ticks()) {
    const double y = y_axis.position(tick);
    svg += line({kLeft, y}, {kRight, y}, kFaint) +
           label({kLeft - 6, y + 4}, "end", fmt::format("{:g}", tick));
  }
  return svg;
}

std::string curve(const std::vector<Point>& points, const Axis& x_axis, const Axis& y_axis,
                  std::string_view colour) {
  std::string corners;
  std::string dots;
  for (const Point& point : points) {
    if (!is_finite(point)) continue;
    const Point at{x_axis.position(point.x), y_axis.position(point.y)};
    corners += fmt::format("{:.1f},{:.1f} ", at.x, at.y);
    if (points.size() > kMostDots) continue;
    dots +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", at.x, at.y, colour);
  }
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.6" )"
                     R"(stroke-linejoin="round"/>{})",
                     corners, colour, dots);
}

}  // namespace

std::string Chart::markup() const {
  constexpr std::string_view kDashed = R"(stroke="#8a93a0" stroke-dasharray="4 4")";
  Extent across;
  Extent up;
  for (const Series& one : series) {
    for (const Point& point : one.points) {
      if (!is_finite(point)) continue;
      across.include(point.x);
      up.include(point.y);
    }
  }
  if (across.least > across.most) return "";
  if (has_diagonal)
    across = up = {std::min(across.least, up.least), std::max(across.most, up.most)};
  const Axis x_axis(across, counts_along_x ? 1 : 0, kLeft, kRight);
  const Axis y_axis(up, 0, kBottom, kTop);

  std::string svg =
      grid(x_axis, y_axis) + label({(kLeft + kRight) / 2, kHeight - 6}, "middle", x_label);
  if (has_diagonal) svg += line({kLeft, kBottom}, {kRight, kTop}, kDashed);
  if (marked_x) {
    svg += line({x_axis.position(*marked_x), kTop}, {x_axis.position(*marked_x), kBottom}, kDashed);
  }
  for (size_t index = 0; index < series.size(); ++index) {
    const std::string_view colour = kColours[index % kColours.size()];
    svg += curve(series[index].points, x_axis, y_axis, colour);
    if (series[index].name.empty()) continue;
    svg += label({kLeft + 90 * static_cast<double>(index), kTop - 9}, "start",
                 "\u25CF " + series[index].name, colour);
  }
  return fmt::format(
      "<figure><figcaption>{0}</figcaption>\n<svg viewBox=\"0 0 {1} {2}\" role=\"img\" "
      "aria-label=\"{0}\" font-size=\"11\">{3}</svg></figure>\n",
      html::escape(title), kWidth, kHeight, svg);
}

}  // namespace scull
