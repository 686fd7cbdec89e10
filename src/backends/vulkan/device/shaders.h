#pragma once

#include <cstdint>
#include <vector>

namespace ferrule::vulkan {

/// The files of shaders/.
enum class Shader : uint8_t {
  binary,
  copy,
  depthwise,
  look_up,
  pool,
  product,
  product_sum,
  reduce,
  resize,
  softmax,
  unary,
};

/// The embedded SPIR-V. Shaders that do no arithmetic on integers have one form for both.
std::vector<uint32_t> spirv(Shader shader, bool quantized);

}  // namespace ferrule::vulkan
