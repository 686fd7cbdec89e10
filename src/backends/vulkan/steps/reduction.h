// Reductions with reduce.comp.
#pragma once

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_builder.h"

namespace ferrule::vulkan {

/// The most 8-bit values whose sum surely fits an int32.
inline constexpr int64_t kMostTerms = 1 << 22;

/// The largest power of two up to `wanted` and `most`, and at least 1.
int power_of_2_within(int64_t wanted, int most);

/// A job for reduce.comp, without its parts and lanes.
struct Reduction {
  ReduceParameters parameters;
  int operation;
  bool quantized = false;
  bool rescales = false;
  bool of_magnitudes = false;
  /// Whether the sizes differ from call to call.
  bool varies = false;
};

/// Of each row of floats.
Reduction row_reduction(int operation, int64_t rows, int64_t length);

void dispatch_reduction(StepBuilder& builder, Reduction reduction, const Operand& to, Operand from);

}  // namespace ferrule::vulkan
