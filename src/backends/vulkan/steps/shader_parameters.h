// Converts ops' attributes to the structs and codes of shaders/parameters.h.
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
/// The limits of `activation`, for floats or for quantized results that still lack the zero point
/// of `output`.
Limits limits_of(Activation activation, const TensorInfo& output) noexcept;
/// The limits of `activation`, for results that already include the zero point.
Limits stored_limits_of(Activation activation, const TensorInfo& output) noexcept;

inline Multiplier multiplier_of(ops::FixedMultiplier multiplier) noexcept {
  return {multiplier.mantissa, multiplier.shift};
}

/// Whether every position that the windows touch, padding included, fits a shader's integers.
bool fits_shader_integers(const ops::WindowGeometry& geometry) noexcept;
Slide window_parameters(const ops::WindowGeometry& geometry) noexcept;

/// A function of functions.glsl, then a clamp.
struct Function {
  int code = kIdentity;
  Limits limits = no_limits();
};
/// Nothing if no shader computes `kind`.
std::optional<Function> function_of(ops::UnaryKind kind) noexcept;

/// One loop over the tensors a, b and c. The first `before` and the last `after` iterations lie
/// outside a.
struct Loop {
  int64_t dimension = 1;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
  int64_t before = 0;
  int64_t after = 0;
  int64_t c_stride = 0;
};
/// Merges `nest`, listed outermost first, into as few loops as possible, but at least one.
Loops loops_of(const std::vector<Loop>& nest, int64_t a_start = 0, int64_t b_start = 0,
               int outside = kPadding);
/// Over a result of `shape`, and up to three inputs that broadcast to it.
Loops broadcast_loops(const Shape& shape, const Index& a, const Index& b = {}, const Index& c = {});

/// For a shader that moves the int64 elements of a as two words each. b is a tensor of such
/// elements too, unless it has their indices.
Loops in_words(const Loops& loops, bool b_has_indices = false);

}  // namespace ferrule::vulkan
