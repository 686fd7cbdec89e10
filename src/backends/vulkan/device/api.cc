#include "backends/vulkan/device/api.h"

#include <volk.c>  // volk comes as a source file.

#include "base/fail.h"

namespace ferrule::vulkan {

const char* describe(VkResult result) noexcept {
  switch (result) {
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      return "the GPU is out of memory; use fp16 precision, smaller inputs or the cpu backend";
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the GPU's driver is out of the host's memory; close other programs or use smaller "
             "inputs";
    case VK_ERROR_DEVICE_LOST:
      return "the GPU was lost, as after a driver's reset or a run that took too long; compile the "
             "model again, or use the cpu backend";
    default:
      return "the GPU's driver failed; update it, or use the cpu backend";
  }
}

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  throw DriverError(result, fmt::format("could not {} (Vulkan error {}): {}", action,
                                        static_cast<int>(result), describe(result)));
}

}  // namespace ferrule::vulkan
