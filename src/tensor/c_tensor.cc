#include "tensor/c_tensor.h"

#include "base/fail.h"

namespace ferrule {

static_assert(static_cast<int>(DType::boolean) == FERRULE_BOOL &&
                  static_cast<int>(DType::uint64) == FERRULE_UINT64 &&
                  static_cast<int>(DType::float32) == FERRULE_FLOAT32 &&
                  static_cast<int>(DType::complex64) == FERRULE_COMPLEX64,
              "the two enumerations list the types in the same order");

ferrule_tensor to_c_tensor(const char* name, const TensorInfo& info, const void* data) noexcept {
  return {.name = name,
          .dtype = static_cast<ferrule_dtype>(info.dtype),
          .rank = info.shape.rank(),
          .shape = info.shape.begin(),
          .shape_signature = info.shape.begin(),
          .scale_count = info.quantization.scales.size(),
          .scales = info.quantization.scales.data(),
          .zero_points = info.quantization.zero_points.data(),
          .quantized_axis = info.quantization.axis,
          .byte_size = info.byte_size(),
          .data = data};
}

DType from_c_dtype(int dtype) {
  if (dtype < FERRULE_BOOL || dtype > FERRULE_COMPLEX64)
    fail(ErrorCode::invalid_argument, "{} is not a ferrule_dtype", dtype);
  return static_cast<DType>(dtype);
}

}  // namespace ferrule
