#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ferrule::vulkan {

/// A file of shaders/, and the macros that it is compiled with.
struct Shader {
  std::string_view file;
  bool quantized = false;
  /// These need the device's features of the same names.
  bool dot_products = false;
  bool halves = false;
  bool subgroups = false;

  friend auto operator<=>(const Shader&, const Shader&) = default;
};

/// The embedded SPIR-V.
std::vector<uint32_t> spirv(const Shader& shader);

}  // namespace ferrule::vulkan
