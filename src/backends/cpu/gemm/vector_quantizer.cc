#include "backends/cpu/gemm/vector_quantizer.h"

#include "kernels/core/dispatch.h"
#include "kernels/elementwise/convert.h"

namespace ferrule::cpu {

VectorQuantizer::VectorQuantizer(kernels::Isa isa)
    : kernels_(kernels::get<kernels::DynamicRangeKernels>(isa)),
      quantize_to_even_(kernels::get<kernels::ConvertKernels>(isa).quantize_to_even) {}

ops::RowQuantizer VectorQuantizer::prepare(ops::InputRange range,
                                           std::span<const float> values) const noexcept {
  const auto [low, high] = kernels_.find_range(values.data(), values.size());
  return {low, high, range};
}

ops::RowQuantization VectorQuantizer::quantize(const ops::RowQuantizer& quantizer,
                                               std::span<const float> values,
                                               std::byte* stored) const noexcept {
  const size_t grouped = quantizer.grouped(values.size());
  const kernels::ByteOutput byte_format{
      0x80, static_cast<uint8_t>(quantizer.quantization.zero_point + 128),
      static_cast<uint8_t>(quantizer.lowest + 128)};
  if (quantizer.divides) {
    quantize_to_even_(reinterpret_cast<const std::byte*>(values.data()), stored, values.size(),
                      {.scale = quantizer.quantization.scale, .output = byte_format});
    return quantizer.quantization;
  }
  kernels_.quantize(values.data(), grouped, quantizer.factor, byte_format, stored);
  quantizer.store(values.subspan(grouped), reinterpret_cast<int8_t*>(stored + grouped));
  return quantizer.quantization;
}

}  // namespace ferrule::cpu
