#include "ops/spatial/source_position.h"

#include <cmath>

#include "base/fail.h"
#include "ferrule/shape.h"
#include "ops/quantization/requantize.h"

namespace ferrule::ops {

std::optional<float> SourceAxis::source(int64_t output_position) const noexcept {
  const auto at = static_cast<float>(output_position);
  const bool has_one_output = last_output == 0;
  const float centred = (at + 0.5F) / scale - 0.5F;
  switch (map) {
    case SourceMap::half_pixel:
      return centred;
    case SourceMap::half_pixel_symmetric:
      return centred + length / 2 * (1 - (last_output + 1) / (scale * length));
    case SourceMap::pytorch_half_pixel:
      return has_one_output ? 0 : centred;
    case SourceMap::align_corners:
      return has_one_output ? 0 : at * (length - 1) / last_output;
    case SourceMap::asymmetric:
      return at / scale;
    case SourceMap::end_of_pixel:
      return (at + 0.5F) / scale;
    case SourceMap::crop:
      break;
  }
  const float span = (region[1] - region[0]) * (length - 1);
  const float cropped =
      region[0] * (length - 1) + (has_one_output ? span / 2 : at * span / last_output);
  return cropped >= 0 && cropped <= length - 1 ? std::optional(cropped) : std::nullopt;
}

int64_t round_position(double source, NearestRule rule, float scale) noexcept {
  if (rule == NearestRule::ties_down) return saturate<int64_t>(std::ceil(source - 0.5));
  if (rule == NearestRule::ties_up) return saturate<int64_t>(std::floor(source + 0.5));
  const bool goes_up =
      rule == NearestRule::ceil || (rule == NearestRule::ceil_if_shrinking && scale < 1);
  return saturate<int64_t>(goes_up ? std::ceil(source) : std::floor(source));
}

int64_t resized_dimension(int64_t dimension, float scale) {
  const float scaled = static_cast<float>(dimension) * scale;
  if (!(scale > 0 && scaled < static_cast<float>(Shape::kMaxElements))) {
    fail(ErrorCode::invalid_model, "a dimension of {} cannot be scaled by {}", dimension, scale);
  }
  return static_cast<int64_t>(scaled);
}

std::string_view enumerator_name(SourceMap value) noexcept {
  // clang-format off
  switch (value) {
    case SourceMap::half_pixel:           return "half_pixel";
    case SourceMap::half_pixel_symmetric: return "half_pixel_symmetric";
    case SourceMap::pytorch_half_pixel:   return "pytorch_half_pixel";
    case SourceMap::align_corners:        return "align_corners";
    case SourceMap::asymmetric:           return "asymmetric";
    case SourceMap::end_of_pixel:         return "end_of_pixel";
    case SourceMap::crop:                 return "crop";
  }
  // clang-format on
  return {};
}

std::string_view enumerator_name(NearestRule value) noexcept {
  // clang-format off
  switch (value) {
    case NearestRule::ties_down:         return "ties_down";
    case NearestRule::ties_up:           return "ties_up";
    case NearestRule::floor:             return "floor";
    case NearestRule::ceil:              return "ceil";
    case NearestRule::ceil_if_shrinking: return "ceil_if_shrinking";
  }
  // clang-format on
  return {};
}

}  // namespace ferrule::ops
