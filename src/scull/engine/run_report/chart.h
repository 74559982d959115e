#pragma once

#include <optional>
#include <string>
#include <vector>

namespace scull {

struct Point {
  double x = 0;
  double y = 0;
};

/// A line chart. Its texts are plain, and points that are not finite are left out.
struct Chart {
  struct Series {
    /// For the legend; may be empty.
    std::string name;
    std::vector<Point> points;
  };

  std::string title;
  std::string x_label;
  std::vector<Series> series;
  /// Whether to draw the line y = x, with both axes over one range.
  bool has_diagonal = false;
  bool counts_along_x = false;
  /// Where to draw an upright line.
  std::optional<double> marked_x;

  /// A `figure` with inline SVG, or nothing if there is no point.
  std::string markup() const;
};

}  // namespace scull
