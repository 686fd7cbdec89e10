#include "backends/vulkan/steps/shader_parameters.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "backends/vulkan/steps/step_builder.h"
#include "ops/core/broadcast.h"

namespace ferrule::vulkan {

Limits no_limits() noexcept {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  using Integers = std::numeric_limits<int>;
  return {-kInfinity, kInfinity, 0, Integers::min(), Integers::max()};
}

Limits limits_of(Activation activation, const TensorInfo& output) noexcept {
  if (output.dtype == DType::float32) {
    const ops::Range<float> range = ops::activation_range(activation);
    return {.low = range.min, .high = range.max};
  }
  const ops::QuantizedOutput steps(output, activation);
  return {.zero = steps.zero_point, .lowest = steps.range.min, .highest = steps.range.max};
}

Limits stored_limits_of(Activation activation, const TensorInfo& output) noexcept {
  Limits limits = limits_of(activation, output);
  limits.zero = 0;
  return limits;
}

bool fits_shader_integers(const ops::WindowGeometry& geometry) noexcept {
  const auto fits = [](const ops::WindowAxis& axis) {
    // A depthwise convolution computes a few positions past the last output.
    const int64_t last_start = (axis.output + kDepthwisePixels) * axis.stride;
    return std::max({last_start, axis.dilated_kernel(), std::abs(axis.pad_before)}) < (1 << 29);
  };
  return fits(geometry.y) && fits(geometry.x);
}

Slide window_parameters(const ops::WindowGeometry& geometry) noexcept {
  const auto& [y, x] = geometry;
  return {.height = narrow(y.input),
          .width = narrow(x.input),
          .out_height = narrow(y.output),
          .out_width = narrow(x.output),
          .kernel_height = narrow(y.kernel),
          .kernel_width = narrow(x.kernel),
          .stride_y = narrow(y.stride),
          .stride_x = narrow(x.stride),
          .dilation_y = narrow(y.dilation),
          .dilation_x = narrow(x.dilation),
          .pad_top = narrow(y.pad_before),
          .pad_left = narrow(x.pad_before)};
}

std::optional<Function> function_of(ops::UnaryKind kind) noexcept {
  using enum ops::UnaryKind;
  const auto clamp = [](float low, float high) { return Function{kIdentity, {low, high}}; };
  // clang-format off
  switch (kind) {
    case abs:          return Function{kAbs};
    case ceil:         return Function{kCeil};
    case cos:          return Function{kCos};
    case elu:          return Function{kElu};
    case erf:          return Function{kErf};
    case exp:          return Function{kExp};
    case floor:        return Function{kFloor};
    case gelu:         return Function{kGelu};
    case gelu_tanh:    return Function{kGeluTanh};
    case hard_swish:   return Function{kHardSwish};
    case leaky_relu:   return Function{kLeakyRelu};
    case log:          return Function{kLog};
    case logistic:     return Function{kLogistic};
    case neg:          return Function{kNegate};
    case relu:         return clamp(0, no_limits().high);
    case relu6:        return clamp(0, 6);
    case relu_0_to_1:  return clamp(0, 1);
    case relu_n1_to_1: return clamp(-1, 1);
    case round:        return Function{kRound};
    case rsqrt:        return Function{kRsqrt};
    case sign:         return Function{kSign};
    case sin:          return Function{kSin};
    case sqrt:         return Function{kSqrt};
    case square:       return Function{kSquare};
    case tanh:         return Function{kTanh};
    default:           return std::nullopt;
  }
  // clang-format on
}

Loops loops_of(const std::vector<Loop>& nest, int64_t a_start, int64_t b_start, int outside) {
  std::vector<Loop> merged;
  for (const Loop& loop : nest) {
    if (loop.dimension == 1) continue;
    const bool continues = !merged.empty() && loop.before == 0 && loop.after == 0 &&
                           merged.back().a_stride == loop.dimension * loop.a_stride &&
                           merged.back().b_stride == loop.dimension * loop.b_stride &&
                           merged.back().c_stride == loop.dimension * loop.c_stride &&
                           (outside == kPadding || merged.back().before + merged.back().after == 0);
    if (continues) {
      Loop& outer = merged.back();
      outer = {outer.dimension * loop.dimension,
               loop.a_stride,
               loop.b_stride,
               outer.before * loop.dimension,
               outer.after * loop.dimension,
               loop.c_stride};
    } else {
      merged.push_back(loop);
    }
  }
  if (merged.empty()) merged.push_back({1, 1, 1});
  std::ranges::reverse(merged);

  Loops loops{
      .count = 1, .a_start = narrow(a_start), .b_start = narrow(b_start), .outside = outside};
  for (const Loop& loop : merged) {
    loops.axes[loops.rank++] = {narrow(loop.dimension), narrow(loop.a_stride),
                                narrow(loop.b_stride),  narrow(loop.c_stride),
                                narrow(loop.before),    narrow(loop.dimension - loop.after)};
    loops.count *= narrow(loop.dimension);
    loops.a_start -= narrow(loop.before * loop.a_stride);
  }
  return loops;
}

Loops broadcast_loops(const Shape& shape, const Index& a, const Index& b, const Index& c) {
  const int rank = shape.rank();
  const Index a_strides = ops::broadcast_strides(a, rank);
  const Index b_strides = ops::broadcast_strides(b, rank);
  const Index c_strides = ops::broadcast_strides(c, rank);
  std::vector<Loop> nest(rank);
  for (int axis = 0; axis < rank; ++axis) {
    nest[axis] = {shape[axis], a_strides[axis], b_strides[axis], 0, 0, c_strides[axis]};
  }
  return loops_of(nest);
}

Loops in_words(const Loops& loops, bool b_has_indices) {
  const int b_words = b_has_indices ? 1 : 2;
  Loops words{.rank = loops.rank + 1,
              .count = 2 * loops.count,
              .a_start = 2 * loops.a_start,
              .b_start = b_words * loops.b_start,
              .outside = loops.outside};
  words.axes[0] = {.dimension = 2, .a_stride = 1, .b_stride = b_words - 1, .last = 2};
  for (int i = 0; i < loops.rank; ++i) {
    Axis& axis = words.axes[i + 1] = loops.axes[i];
    axis.a_stride *= 2;
    axis.b_stride *= b_words;
  }
  return words;
}

}  // namespace ferrule::vulkan
