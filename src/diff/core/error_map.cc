#include "diff/core/error_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace ferrule::verify {
namespace {

constexpr int64_t kMaxCells = 64;
constexpr int64_t kMaxChannelCells = 128;
/// Fewer wrong elements than this can fall on a border or in one channel by chance.
constexpr int64_t kLeastForPattern = 6;

/// An axis divided into at most `limit` cells of nearly equal size.
struct Axis {
  Axis(const Shape& shape, int from_last, int64_t limit)
      : dimension(shape.rank() > from_last ? shape[shape.rank() - 1 - from_last] : 1),
        cells(std::min(dimension, limit)) {}

  int64_t cell_of(int64_t i) const { return i * cells / dimension; }
  int64_t cell_size(int64_t cell) const {
    return divide_up((cell + 1) * dimension, cells) - divide_up(cell * dimension, cells);
  }
  int64_t distance_to_edge(int64_t i) const { return std::min(i, dimension - 1 - i); }

  int64_t dimension;
  int64_t cells;
};

ErrorMap::Grid to_shares(const std::vector<int64_t>& counts, const Axis& rows, const Axis& columns,
                         int64_t elements) {
  ErrorMap::Grid grid{rows.cells, columns.cells, {}};
  const int64_t depth = elements / (rows.dimension * columns.dimension);
  for (int64_t cell = 0; cell < std::ssize(counts); ++cell) {
    const int64_t size =
        rows.cell_size(cell / columns.cells) * columns.cell_size(cell % columns.cells) * depth;
    grid.shares.push_back(static_cast<float>(counts[static_cast<size_t>(cell)]) /
                          static_cast<float>(size));
  }
  return grid;
}

}  // namespace

ErrorMap map_errors(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  const Shape& shape = expected.shape();
  if (shape.element_count() == 0) return {.shape = shape};
  const Axis rows(shape, 2, kMaxCells);
  const Axis columns(shape, 1, kMaxCells);
  const Axis channels(shape, 0, kMaxChannelCells);
  std::vector<int64_t> by_position(static_cast<size_t>(rows.cells * columns.cells));
  std::vector<int64_t> by_channel(static_cast<size_t>(channels.cells));
  int64_t deepest = 0;
  int64_t first_channel = channels.dimension;
  int64_t last_channel = 0;

  const Deviation deviation = compare(expected, actual, tolerance, [&](int64_t position) {
    const int64_t channel = position % channels.dimension;
    const int64_t column = position / channels.dimension % columns.dimension;
    const int64_t row = position / channels.dimension / columns.dimension % rows.dimension;
    ++by_position[static_cast<size_t>(rows.cell_of(row) * columns.cells + columns.cell_of(column))];
    ++by_channel[static_cast<size_t>(channels.cell_of(channel))];
    deepest =
        std::max(deepest, std::min(rows.distance_to_edge(row), columns.distance_to_edge(column)));
    first_channel = std::min(first_channel, channel);
    last_channel = std::max(last_channel, channel);
  });

  ErrorMap map{shape, deviation.wrong, to_shares(by_position, rows, columns, shape.element_count()),
               to_shares(by_channel, Axis({}, 0, 1), channels, shape.element_count())};
  const bool enough = deviation.wrong >= kLeastForPattern;
  if (std::isinf(deviation.error)) {
    map.pattern = "A NaN or an infinity is out of place: look for an overflow or unwritten memory.";
  } else if (!is_float(expected.dtype()) && deviation.error == 1) {
    map.pattern = "None is off by more than one step, which points at rounding.";
  } else if (enough && 4 * (deepest + 1) < std::min(rows.dimension, columns.dimension)) {
    map.pattern = "All lie on the border, which points at padding.";
  } else if (enough && 4 * (last_channel - first_channel + 1) <= channels.dimension) {
    map.pattern = fmt::format("All lie in {} of {}, which points at {}.",
                              first_channel == last_channel
                                  ? fmt::format("channel {}", first_channel)
                                  : fmt::format("channels {} to {}", first_channel, last_channel),
                              channels.dimension,
                              last_channel + 1 == channels.dimension ? "the tail of a vector loop"
                                                                     : "a weight or a bias");
  }
  return map;
}

}  // namespace ferrule::verify
