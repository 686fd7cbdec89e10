#include "tensor/convert.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace ferrule {
namespace {

/// Reads an element as a type that has arithmetic. Any byte is a valid bool.
template <typename T>
auto load(const std::byte* address) noexcept {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<uint8_t>(*address != std::byte{0});
  } else if constexpr (std::is_same_v<T, Float16>) {
    Float16 half;
    half.bits = load<uint16_t>(address);
    return static_cast<float>(half);
  } else {
    T value;
    std::memcpy(&value, address, sizeof(T));
    return value;
  }
}

template <typename To, typename From>
To saturate(From value) noexcept {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Complex64>) {
    return saturate<To>(value.real);
  } else if constexpr (std::is_same_v<To, Float16> || std::is_same_v<To, Complex64>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0 && !std::isnan(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    // A maximum that From cannot hold rounds up, so every value below it is in range.
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    if (std::cmp_greater(value, Limits::max())) return Limits::max();
    return std::cmp_less(value, Limits::min()) ? Limits::min() : static_cast<To>(value);
  }
}

template <typename T>
bool is_finite(T value) noexcept {
  if constexpr (std::is_same_v<T, Complex64>) {
    return std::isfinite(value.real) && std::isfinite(value.imag);
  } else {
    return std::isfinite(value);
  }
}

/// Replaces each value by `function(value, scale, zero_point)`, with its channel's parameters.
template <typename Function>
void apply_by_channel(const TensorInfo& info, std::span<double> values, Function function) {
  const Quantization& quantization = info.quantization;
  const size_t channels = quantization.scales.size();
  const size_t run =
      quantization.is_per_channel()
          ? static_cast<size_t>(info.shape.product(quantization.axis + 1, info.shape.rank()))
          : values.size();
  for (size_t start = 0; start < values.size(); start += run) {
    const size_t channel = start / run % channels;
    for (double& value : values.subspan(start, run)) {
      value = function(value, quantization.scales[channel], quantization.zero_points[channel]);
    }
  }
}

Tensor from_doubles(TensorInfo info, const std::vector<double>& values) {
  Tensor tensor(std::move(info));
  convert_elements(DType::float64, values.data(), tensor.dtype(), tensor.mutable_bytes().data(),
                   values.size());
  return tensor;
}

}  // namespace

void convert_elements(DType from, const void* source, DType to, void* target,
                      size_t count) noexcept {
  const auto* in = static_cast<const std::byte*>(source);
  auto* out = static_cast<std::byte*>(target);
  if (from == to && from != DType::boolean) {
    std::copy_n(in, count * dtype_size(from), out);
    return;
  }
  visit_dtype(from, [&]<typename From>(From) {
    visit_dtype(to, [&]<typename To>(To) {
      for (size_t i = 0; i < count; ++i) {
        const To value = saturate<To>(load<From>(in + i * sizeof(From)));
        std::memcpy(out + i * sizeof(To), &value, sizeof(To));
      }
    });
  });
}

void swap_byte_order(DType dtype, std::span<std::byte> bytes) noexcept {
  const size_t size = dtype == DType::complex64 ? sizeof(float) : dtype_size(dtype);
  for (size_t start = 0; start + size <= bytes.size(); start += size) {
    std::reverse(bytes.data() + start, bytes.data() + start + size);
  }
}

Tensor convert(const Tensor& tensor, DType dtype) {
  Tensor result(dtype, tensor.shape());
  convert_elements(tensor.dtype(), tensor.bytes().data(), dtype, result.mutable_bytes().data(),
                   tensor.element_count());
  return result;
}

Tensor quantize(const Tensor& real, DType dtype, const Quantization& quantization) {
  const TensorInfo info{dtype, real.shape(), quantization};
  info.validate();
  if (!info.is_quantized()) return convert(real, dtype);
  std::vector<double> values = stored_values(real);
  apply_by_channel(info, values, [](double value, float scale, double zero_point) {
    const float steps = std::round(static_cast<float>(value) / scale);
    return std::isnan(steps) ? zero_point : steps + zero_point;
  });
  return from_doubles(info, values);
}

Tensor dequantize(const Tensor& tensor) {
  if (!tensor.info().is_quantized()) return convert(tensor, DType::float32);
  return from_doubles({DType::float32, tensor.shape()}, real_values(tensor));
}

std::vector<double> stored_values(const Tensor& tensor) {
  std::vector<double> values(tensor.element_count());
  convert_elements(tensor.dtype(), tensor.bytes().data(), DType::float64, values.data(),
                   values.size());
  return values;
}

std::vector<double> real_values(const Tensor& tensor) {
  std::vector<double> values = stored_values(tensor);
  if (tensor.info().is_quantized()) {
    apply_by_channel(tensor.info(), values, [](double value, double scale, double zero_point) {
      return scale * (value - zero_point);
    });
  }
  return values;
}

size_t count_non_finite(const Tensor& tensor) noexcept {
  const std::span<const std::byte> bytes = tensor.bytes();
  return visit_dtype(tensor.dtype(), [bytes]<typename T>(T) {
    size_t count = 0;
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      count += is_finite(load<T>(&bytes[at])) ? 0 : 1;
    }
    return count;
  });
}

}  // namespace ferrule
