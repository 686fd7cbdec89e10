#include "ferrule/tensor_info.h"

#include <cmath>
#include <utility>

#include "base/fail.h"

namespace ferrule {
namespace {

bool holds(DType dtype, int32_t value) {
  return visit_dtype(dtype, [value]<typename T>(T) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return std::in_range<T>(value);
    } else {
      return false;
    }
  });
}

}  // namespace

void TensorInfo::validate() const {
  const auto& [scales, zero_points, axis] = quantization;
  if (scales.size() != zero_points.size()) {
    fail(ErrorCode::invalid_argument, "the quantization has {} scales and {} zero points",
         scales.size(), zero_points.size());
  }
  if (scales.empty()) return;
  if (is_float(dtype) || dtype == DType::boolean) {
    fail(ErrorCode::invalid_argument, "a {} tensor cannot be quantized", to_string(dtype));
  }
  if (quantization.is_per_channel() &&
      (axis < 0 || axis >= shape.rank() || shape[axis] != std::ssize(scales))) {
    fail(ErrorCode::invalid_argument, "{} scales along axis {} do not fit shape {}", scales.size(),
         axis, to_string(shape));
  }
  for (const float scale : scales) {
    if (!std::isfinite(scale) || scale <= 0) {
      fail(ErrorCode::invalid_argument, "the scale {} is not a positive finite number", scale);
    }
  }
  for (const int32_t zero_point : zero_points) {
    if (!holds(dtype, zero_point)) {
      fail(ErrorCode::invalid_argument, "the zero point {} is outside the range of {}", zero_point,
           to_string(dtype));
    }
  }
}

std::string to_string(const TensorInfo& info) {
  return std::string(to_string(info.dtype)) + to_string(info.shape);
}

}  // namespace ferrule
