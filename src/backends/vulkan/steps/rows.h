// For the shaders that include rows.glsl.
#pragma once

#include "backends/vulkan/steps/reduction.h"
#include "base/arithmetic.h"

namespace ferrule::vulkan {

inline constexpr int64_t kLongestRow = int64_t{4} * kGroupSize * kMostTurns;

/// Completes `dispatch` for the rows of `input`, which it passes over three times.
inline void dispatch_rows(StepBuilder& builder, Dispatch dispatch, TensorId input, float constant) {
  const Shape& shape = builder.info(input).shape;
  const RowParameters p{.rows = narrow(shape.element_count() / shape.back()),
                        .dimension = narrow(shape.back()),
                        .lanes = power_of_2_within(shape.back() / 8, kGroupSize),
                        .constant = constant};
  dispatch.options.insert(dispatch.options.begin(), flag(builder.has_whole_quads(input)));
  dispatch.operands[1] = builder.input(input);
  dispatch.parameters = parameter_bytes(p);
  dispatch.groups = groups_for(int64_t{p.rows} * p.lanes);
  dispatch.turns = 3 * divide_up(shape.back(), 4 * p.lanes);
  builder.dispatch(std::move(dispatch));
}

}  // namespace ferrule::vulkan
