#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ferrule/dtype.h"
#include "ferrule/export.h"
#include "ferrule/shape.h"

namespace ferrule {

/// Affine quantization: real = scale * (stored - zero_point).
///
/// No scales means not quantized; one scale covers the tensor; otherwise there is one per index of
/// `axis`. There are as many zero points as scales.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;

  static Quantization per_tensor(float scale, int32_t zero_point) {
    return {{scale}, {zero_point}};
  }

  bool empty() const noexcept { return scales.empty(); }
  bool is_per_channel() const noexcept { return scales.size() > 1; }
  /// The parameters of `channel`; 1 and 0 when not quantized.
  float scale(int64_t channel = 0) const noexcept {
    return empty() ? 1.0F : scales[is_per_channel() ? static_cast<size_t>(channel) : 0];
  }
  int32_t zero_point(int64_t channel = 0) const noexcept {
    return empty() ? 0 : zero_points[is_per_channel() ? static_cast<size_t>(channel) : 0];
  }

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// Everything about a tensor but its values.
struct FERRULE_API TensorInfo {
  DType dtype = DType::float32;
  Shape shape;
  Quantization quantization;

  bool is_quantized() const noexcept { return !quantization.empty(); }
  size_t byte_size() const noexcept {
    return static_cast<size_t>(shape.element_count()) * dtype_size(dtype);
  }
  /// Throws unless the quantization suits the type and the shape: an integer type, positive finite
  /// scales, zero points that the type holds, and one of each per index of the axis.
  void validate() const;

  friend bool operator==(const TensorInfo&, const TensorInfo&) = default;
};

/// "float32[1, 224, 224, 3]"
FERRULE_API std::string to_string(const TensorInfo& info);

}  // namespace ferrule
