// From the operators' attributes to the blocks and codes of shaders/parameters.h.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/vulkan/shaders/parameters.h"
#include "ops/elementwise/unary.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/window.h"

namespace ferrule::vulkan {

/// Limits that change no float, and no integer.
Limits no_limits() noexcept;
/// For results in steps of a quantized `output`, which get its zero point, or for floats.
Limits limits_of(Activation activation, const TensorInfo& output) noexcept;
/// For results that are stored values already.
Limits stored_limits_of(Activation activation, const TensorInfo& output) noexcept;

inline Multiplier multiplier_of(ops::FixedMultiplier multiplier) noexcept {
  return {multiplier.mantissa, multiplier.shift};
}

/// Whether every position that the windows touch, padding included, fits a shader's integers.
bool is_countable(const ops::WindowGeometry& geometry) noexcept;
Slide slide_of(const ops::WindowGeometry& geometry) noexcept;

/// A function of functions.glsl, then a clamp.
struct Function {
  int code = kIdentity;
  Limits limits = no_limits();
};
/// Nothing where no shader has it.
std::optional<Function> function_of(ops::UnaryKind kind) noexcept;

/// One loop over two tensors, with padding at its ends where it reads nothing.
struct Loop {
  int64_t dimension = 1;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
  int64_t before = 0;
  int64_t after = 0;
};
/// As few loops as do the work of `nest`, which lists the outermost first. At least one.
Loops loops_of(const std::vector<Loop>& nest, int64_t a_start = 0, int64_t b_start = 0);

}  // namespace ferrule::vulkan
