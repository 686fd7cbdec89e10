#include "backends/vulkan/device/shaders.h"

#include <span>

#include "base/fail.h"

namespace ferrule::vulkan {
namespace {

struct Embedded {
  std::string_view name;
  std::span<const uint16_t> numbers;
};

// The build writes this, with kShaders.
#include "shaders.inc"

std::span<const uint16_t> halved(const Shader& shader) {
  const std::string name =
      fmt::format("{}{}{}{}{}", shader.file, shader.quantized ? "_QUANTIZED" : "",
                  shader.dot_products ? "_DOT_PRODUCTS" : "", shader.halves ? "_HALVES" : "",
                  shader.subgroups ? "_SUBGROUPS" : "");
  for (const Embedded& each : kShaders) {
    if (each.name == name) return each.numbers;
  }
  fail(ErrorCode::unsupported, "the build has no shader {}", name);
}

}  // namespace

std::vector<uint32_t> spirv(const Shader& shader) {
  // Undoes halve_spirv.cmake. A number below kMark is a word as it stands. kMark alone announces a
  // word in the next two numbers. Any other number holds an instruction's length and opcode.
  constexpr uint32_t kMark = 0x8000;
  const std::span<const uint16_t> numbers = halved(shader);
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
