// Conversions between element types, byte orders, and real and quantized values.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

/// Converts `count` elements, which need not be aligned and must not overlap.
///
/// A conversion to an integer saturates; floats truncate toward zero and NaN becomes 0. One to a
/// float rounds to nearest. One to bool is true for all but zero and NaN.
void convert_elements(DType from, const void* source, DType to, void* target,
                      size_t count) noexcept;

/// Reverses the bytes of each element.
void swap_byte_order(DType dtype, std::span<std::byte> bytes) noexcept;

/// The stored values, converted as by convert_elements(). The result is not quantized.
Tensor convert(const Tensor& tensor, DType dtype);

/// Takes the stored values of `real` as real numbers, and quantizes them to `dtype` as a QUANTIZE
/// operator does: a float32 division, ties away from zero, saturating. NaN gives the zero point.
Tensor quantize(const Tensor& real, DType dtype, const Quantization& quantization);

/// The real values as float32. A tensor that is not quantized is only converted.
Tensor dequantize(const Tensor& tensor);

/// The elements as they are stored: in quantization steps, for a quantized tensor.
std::vector<double> stored_values(const Tensor& tensor);

/// The numbers that the elements stand for: scale * (stored - zero_point), for a quantized tensor.
std::vector<double> real_values(const Tensor& tensor);

/// How many elements are NaN or infinite.
size_t count_non_finite(const Tensor& tensor) noexcept;

}  // namespace ferrule
