#pragma once

#include <utility>
#include <vector>

#include "backends/vulkan/device/adapter.h"

namespace ferrule::vulkan {

/// Vulkan's structs for some of the Features, linked from `head`, and the extensions that they
/// belong to. The same chain asks what a device has, and opens it.
struct FeatureChain {
  explicit FeatureChain(const Features& wanted) {
    const auto link = [this](auto& part, const char* extension) {
      part.pNext = std::exchange(head.pNext, &part);
      extensions.push_back(extension);
    };
    if (wanted.dot_products) {
      link(dots, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
      dots.shaderIntegerDotProduct = VK_TRUE;
    }
    if (wanted.halves) {
      link(halves, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME);
      halves.shaderFloat16 = VK_TRUE;
    }
    if (wanted.subgroups) {
      link(sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
      sizes.subgroupSizeControl = sizes.computeFullSubgroups = VK_TRUE;
    }
  }
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;
  ~FeatureChain() = default;

  VkPhysicalDeviceFeatures2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features halves{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  std::vector<const char*> extensions;
};

}  // namespace ferrule::vulkan
