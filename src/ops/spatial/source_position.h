// Where in the input each output position of a resize lies, by the formulas of ONNX and Paddle.
// ResizeImage and ResizeAxis share them, so a resize has the same positions as either op.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ferrule::ops {

/// The formula for the source position of output position i.
enum class SourceMap : uint8_t {
  half_pixel,            ///< (i + 0.5) / scale - 0.5
  half_pixel_symmetric,  ///< As half_pixel, shifted so that the centres of input and output agree.
  pytorch_half_pixel,    ///< As half_pixel, but 0 for an output of dimension 1.
  align_corners,         ///< i * (input - 1) / (output - 1)
  asymmetric,            ///< i / scale
  end_of_pixel,          ///< (i + 0.5) / scale
  crop,                  ///< As align_corners, within a region.
};
std::string_view enumerator_name(SourceMap value) noexcept;

/// One axis of a resize. Positions are computed in float32, since their last bit decides the
/// nearest neighbour at a tie.
struct SourceAxis {
  SourceMap map = SourceMap::half_pixel;
  /// The input's dimension.
  float length = 1;
  /// The output's dimension less 1.
  float last_output = 0;
  float scale = 1;
  /// For SourceMap::crop: the region's two ends, as fractions of the axis.
  const float* region = nullptr;

  /// Empty only where a crop lies outside the input.
  std::optional<float> source(int64_t output_position) const noexcept;
};

/// How a source position is rounded to one of its two neighbours.
enum class NearestRule : uint8_t {
  ties_down,
  ties_up,
  floor,
  ceil,
  ceil_if_shrinking,  ///< floor where the scale is 1 or more.
};
std::string_view enumerator_name(NearestRule value) noexcept;

/// The index that `rule` rounds `source` to, on an axis with this `scale`. It may lie outside the
/// input.
int64_t round_position(double source, NearestRule rule, float scale) noexcept;

/// floor(dimension * scale), in float32. Throws unless the scale is positive and the result is a
/// valid dimension.
int64_t resized_dimension(int64_t dimension, float scale);

}  // namespace ferrule::ops
