#include "ops/quantization/integer_types.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {

bool has_type(const TensorInfo& info, DTypes plain, DTypes quantized) noexcept {
  if (!info.is_quantized()) return std::ranges::count(plain, info.dtype) != 0;
  return std::ranges::count(quantized, info.dtype) != 0 && !info.quantization.is_per_channel() &&
         (info.dtype != DType::int16 || info.quantization.zero_point() == 0);
}

void expect_shared_type(const Operands& operands, size_t input_count, DTypes plain,
                        DTypes quantized) {
  const TensorInfo& output = operands.output();
  for (size_t i = 0; i <= input_count; ++i) {
    const TensorInfo& info = i < input_count ? operands.input(i) : output;
    if (info.dtype == DType::int16 && info.quantization.zero_point() != 0) {
      fail(ErrorCode::unsupported, "an int16 operand has the zero point {}, and must have 0",
           info.quantization.zero_point());
    }
    if (!has_type(info, plain, quantized) || info.dtype != output.dtype ||
        info.is_quantized() != output.is_quantized()) {
      refuse_types(operands);
    }
  }
}

std::optional<int> binary_exponent(float scale) noexcept {
  const float exponent = std::log(scale) * (1 / std::log(2.0F));
  const float whole = std::round(exponent);
  if (std::abs(exponent - whole) < 1e-3F) return static_cast<int>(whole);
  return std::nullopt;
}

}  // namespace ferrule::ops
