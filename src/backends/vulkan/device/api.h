// Vulkan, through volk, which opens the loader at run time.
#pragma once

// clang-format off
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>
#include "volk_names.h"
#include <volk.h>
// clang-format on

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/error.h"

namespace ferrule::vulkan {

/// What went wrong and what to do about it, as a string literal.
const char* describe(VkResult result) noexcept;

class DriverError final : public Error {
 public:
  DriverError(VkResult result, const std::string& message)
      : Error(ErrorCode::device, message), result_(result) {}
  VkResult result() const noexcept { return result_; }

 private:
  VkResult result_;
};

/// Throws a DriverError unless `result` is a success. `action` completes "could not ...".
void check(VkResult result, std::string_view action);

/// Collects the items of a Vulkan function that is called twice, for the count and then for the
/// items. `list` is called as `list(&count, items)`.
template <typename Item, typename List>
std::vector<Item> enumerate(const List& list) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count);
  list(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace ferrule::vulkan
