// The axes that a Reduce or ArgMax node reduces, and which step that makes it suit.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "kernels/reduction/reduce.h"
#include "ops/quantization/requantize.h"

namespace ferrule::cpu {

/// The axes [first, last).
struct AxisRange {
  int first;
  int last;
};

inline constexpr const char* kNeedsNeighbouringAxes =
    "it reduces only over constant axes that are neighbours";

/// Nothing unless the axes are constant and are neighbours.
std::optional<AxisRange> reduced_range(const Graph& graph, const Node& node);

/// The sizes before, of and after the reduced axes.
inline kernels::ReduceArgs reduced_sizes(const Shape& input, AxisRange axes) {
  return {.groups = static_cast<size_t>(input.product(0, axes.first)),
          .count = static_cast<size_t>(input.product(axes.first, axes.last)),
          .columns = static_cast<size_t>(input.product(axes.last, input.rank()))};
}

/// Whether the node is a Reduce that the pooling kernels take: one of floats or bytes that leaves
/// channels to fill a vector with.
bool reduces_as_pool(const Graph& graph, const Node& node);

/// What takes a quantized sum of `count` values to the output's steps.
ops::FixedMultiplier reduction_multiplier(const Graph& graph, const Node& node, int64_t count);

}  // namespace ferrule::cpu
