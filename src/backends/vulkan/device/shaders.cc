#include "backends/vulkan/device/shaders.h"

#include <span>

namespace ferrule::vulkan {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): only the compiler knows the lengths.
constexpr uint16_t kBinary[] = {
#include "binary.spv.inc"
};
constexpr uint16_t kBinaryQuantized[] = {
#include "binary_quantized.spv.inc"
};
constexpr uint16_t kCopy[] = {
#include "copy.spv.inc"
};
constexpr uint16_t kDepthwise[] = {
#include "depthwise.spv.inc"
};
constexpr uint16_t kDepthwiseQuantized[] = {
#include "depthwise_quantized.spv.inc"
};
constexpr uint16_t kLookUp[] = {
#include "look_up.spv.inc"
};
constexpr uint16_t kPool[] = {
#include "pool.spv.inc"
};
constexpr uint16_t kPoolQuantized[] = {
#include "pool_quantized.spv.inc"
};
constexpr uint16_t kProduct[] = {
#include "product.spv.inc"
};
constexpr uint16_t kProductQuantized[] = {
#include "product_quantized.spv.inc"
};
constexpr uint16_t kProductSum[] = {
#include "product_sum.spv.inc"
};
constexpr uint16_t kProductSumQuantized[] = {
#include "product_sum_quantized.spv.inc"
};
constexpr uint16_t kReduce[] = {
#include "reduce.spv.inc"
};
constexpr uint16_t kReduceQuantized[] = {
#include "reduce_quantized.spv.inc"
};
constexpr uint16_t kResize[] = {
#include "resize.spv.inc"
};
constexpr uint16_t kResizeQuantized[] = {
#include "resize_quantized.spv.inc"
};
constexpr uint16_t kSoftmax[] = {
#include "softmax.spv.inc"
};
constexpr uint16_t kUnary[] = {
#include "unary.spv.inc"
};
// NOLINTEND(modernize-avoid-c-arrays)

std::span<const uint16_t> halved(Shader shader, bool quantized) noexcept {
  using Code = std::span<const uint16_t>;
  const auto either = [&](Code floats, Code integers) { return quantized ? integers : floats; };
  // clang-format off
  switch (shader) {
    case Shader::binary:      return either(kBinary, kBinaryQuantized);
    case Shader::copy:        return kCopy;
    case Shader::depthwise:   return either(kDepthwise, kDepthwiseQuantized);
    case Shader::look_up:     return kLookUp;
    case Shader::pool:        return either(kPool, kPoolQuantized);
    case Shader::product:     return either(kProduct, kProductQuantized);
    case Shader::product_sum: return either(kProductSum, kProductSumQuantized);
    case Shader::reduce:      return either(kReduce, kReduceQuantized);
    case Shader::resize:      return either(kResize, kResizeQuantized);
    case Shader::softmax:     return kSoftmax;
    case Shader::unary:       break;
  }
  // clang-format on
  return kUnary;
}

}  // namespace

std::vector<uint32_t> spirv(Shader shader, bool quantized) {
  // Undoes halve_spirv.cmake. A number below kMark is a word as it stands. kMark alone announces a
  // word in the next two numbers. Any other number holds an instruction's length and opcode.
  constexpr uint32_t kMark = 0x8000;
  const std::span<const uint16_t> numbers = halved(shader, quantized);
  std::vector<uint32_t> words;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint32_t number = numbers[i];
    if (number == kMark) {
      words.push_back(uint32_t{numbers[i + 1]} << 16 | numbers[i + 2]);
      i += 2;
    } else {
      words.push_back(number < kMark ? number : (number & 0x7F00) << 8 | (number & 0xFF));
    }
  }
  return words;
}

}  // namespace ferrule::vulkan
