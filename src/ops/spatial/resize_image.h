// The common resize: the height and the width of an NHWC image at once, by nearest neighbour or
// bilinearly, for float and quantized types. Backends have fast kernels for it. Other axes, cubic
// filters, antialiasing and crops are left to ResizeAxis.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ferrule/op_options.h"
#include "ops/core/context.h"
#include "ops/quantization/requantize.h"
#include "ops/spatial/source_position.h"

namespace ferrule::ops {

enum class ResizeKind : uint8_t { bilinear, nearest };

/// Selects the source positions of ONNX and Paddle (source_position.h), which divide an output
/// position by the scale. LiteRT multiplies by input / output, which can differ in the last bit.
struct SourceRule {
  NearestRule nearest = NearestRule::floor;
  /// Whether an output of dimension 1 takes source position 0.
  bool lone_at_origin = false;
};

struct AxisMapping;

/// Inputs: image [N, H, W, C], the new height and width [2].
struct ResizeImage {
  ResizeKind kind = ResizeKind::bilinear;
  Sampling sampling = Sampling::legacy;
  std::optional<SourceRule> rule;
  /// With a rule, when not 0: the scales, which need not equal output / input. They decide the new
  /// size, and input 1 is left out.
  float height_scale = 0;
  float width_scale = 0;
  /// For a nearest resize with aligned corners and no rule: whether half a pixel is added to each
  /// output position first. LiteRT does that when both of its flags are set.
  bool starts_at_centres = false;

  /// The mapping along axis 1 or 2. A backend takes every source position from this.
  AxisMapping axis(const Shape& input, const Shape& output, int along) const noexcept;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

/// The two source positions that an output position lies between. At an edge they are the same, and
/// the weight can then be outside its usual range.
template <typename Weight>
struct Neighbours {
  int64_t lower;
  int64_t upper;
  Weight upper_weight;
};

/// Where the output positions along one axis of a resize come from.
struct AxisMapping {
  /// A weight of 1 in fixed_neighbours().
  static constexpr int32_t kFixedOne = 1 << 10;

  int64_t input = 1;
  int64_t output = 1;
  Sampling sampling = Sampling::legacy;
  std::optional<SourceRule> rule;
  /// Used only with a rule; 0 stands for output / input.
  float scale = 0;
  bool starts_at_centres = false;

  int64_t nearest(int64_t position) const noexcept;
  /// For float32 and uint8 images.
  Neighbours<float> neighbours(int64_t position) const noexcept;
  /// For int8 and int16 images.
  Neighbours<int32_t> fixed_neighbours(int64_t position) const noexcept;
};

/// One bilinear value; `down` and `right` are the upper weights along the two axes.
inline float interpolate(float top_left, float top_right, float bottom_left, float bottom_right,
                         float down, float right) noexcept {
  const double top = top_left * (1.0 - right) + double{top_right} * right;
  const double bottom = bottom_left * (1.0 - right) + double{bottom_right} * right;
  return static_cast<float>(top * (1.0 - down) + bottom * down);
}

/// One bilinear uint8 value. The order of the float32 operations decides the bits.
inline uint8_t interpolate(uint8_t top_left, uint8_t top_right, uint8_t bottom_left,
                           uint8_t bottom_right, float down, float right) noexcept {
  const float up = 1 - down;
  const float left = 1 - right;
  return saturate<uint8_t>(top_left * up * left + bottom_left * down * left +
                           top_right * up * right + bottom_right * down * right + 0.5F);
}

/// One bilinear int8 or int16 value: the exact weighted sum, with ties away from zero.
template <std::signed_integral T>
T interpolate(T top_left, T top_right, T bottom_left, T bottom_right, int32_t down,
              int32_t right) noexcept {
  constexpr int64_t kOne = AxisMapping::kFixedOne;
  const int64_t top = top_left * (kOne - right) + int64_t{top_right} * right;
  const int64_t bottom = bottom_left * (kOne - right) + int64_t{bottom_right} * right;
  return static_cast<T>(divide_rounding(top * (kOne - down) + bottom * down, kOne * kOne));
}

}  // namespace ferrule::ops
