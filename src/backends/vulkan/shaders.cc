#include "backends/vulkan/shaders.h"

namespace ferrule::vulkan {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): only the compiler knows the lengths.
constexpr uint32_t kBinary[] = {
#include <binary.spv.inc>
};
constexpr uint32_t kBinaryQuantized[] = {
#include <binary_quantized.spv.inc>
};
constexpr uint32_t kCopy[] = {
#include <copy.spv.inc>
};
constexpr uint32_t kDepthwise[] = {
#include <depthwise.spv.inc>
};
constexpr uint32_t kDepthwiseQuantized[] = {
#include <depthwise_quantized.spv.inc>
};
constexpr uint32_t kLookUp[] = {
#include <look_up.spv.inc>
};
constexpr uint32_t kPool[] = {
#include <pool.spv.inc>
};
constexpr uint32_t kPoolQuantized[] = {
#include <pool_quantized.spv.inc>
};
constexpr uint32_t kProduct[] = {
#include <product.spv.inc>
};
constexpr uint32_t kProductQuantized[] = {
#include <product_quantized.spv.inc>
};
constexpr uint32_t kProductSum[] = {
#include <product_sum.spv.inc>
};
constexpr uint32_t kProductSumQuantized[] = {
#include <product_sum_quantized.spv.inc>
};
constexpr uint32_t kReduce[] = {
#include <reduce.spv.inc>
};
constexpr uint32_t kReduceQuantized[] = {
#include <reduce_quantized.spv.inc>
};
constexpr uint32_t kResize[] = {
#include <resize.spv.inc>
};
constexpr uint32_t kResizeQuantized[] = {
#include <resize_quantized.spv.inc>
};
constexpr uint32_t kSoftmax[] = {
#include <softmax.spv.inc>
};
constexpr uint32_t kUnary[] = {
#include <unary.spv.inc>
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace

std::span<const uint32_t> spirv(Shader shader, bool quantized) noexcept {
  using Code = std::span<const uint32_t>;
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

}  // namespace ferrule::vulkan
