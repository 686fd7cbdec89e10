#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "diff/core/compare.h"

namespace ferrule::verify {

/// Where in a tensor the elements beyond their bound lie. The last axis is taken as channels, the
/// one before it as columns and the one before that as rows, as in NHWC.
struct ErrorMap {
  /// The share of wrong elements in each cell of a grid, row by row. In a large tensor a cell
  /// stands for several rows and columns.
  struct Grid {
    int64_t rows = 0;
    int64_t columns = 0;
    std::vector<float> shares;
  };

  Shape shape;
  int64_t wrong = 0;
  Grid by_position;
  /// A grid of one row.
  Grid by_channel;
  /// The likely cause, from where the wrong elements lie, as a sentence; empty if there is no
  /// pattern.
  std::string pattern;
};

ErrorMap map_errors(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance);

}  // namespace ferrule::verify
