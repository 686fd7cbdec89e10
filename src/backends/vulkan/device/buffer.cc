#include "backends/vulkan/device/buffer.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/fail.h"

namespace ferrule::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

/// Sets of properties that suit `use`, the best first.
std::vector<VkMemoryPropertyFlags> preferred_properties(Buffer::Use use, bool unified) {
  const VkMemoryPropertyFlags shared = unified ? kVisible | kLocal : kVisible;
  switch (use) {
    case Buffer::Use::device:
      return {kLocal, kVisible};
    case Buffer::Use::constants:
      if (unified) return {shared, kLocal, kVisible};
      return {kLocal, kVisible};
    case Buffer::Use::upload:
      return {shared | kCoherent, kVisible};
    case Buffer::Use::download:
      break;
  }
  // The host reads uncached memory many times more slowly.
  return {shared | kCached, kVisible | kCached, kVisible};
}

}  // namespace

Buffer::Buffer(const Device& device, size_t size, Use use) : device_(device), size_(size) {
  if (size > device.adapter().largest_allocation) {
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, fmt::format("allocate {} bytes, over the limit of {}",
                                                     size, device.adapter().largest_allocation));
  }
  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = std::max(size, kBindingAlignment),
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  buffer_ = device.create(device.api().vkCreateBuffer, device.api().vkDestroyBuffer, info,
                          "create a buffer");
  allocate(use);
  check(device.api().vkBindBufferMemory(device.handle(), handle(), memory_.get(), 0),
        "bind a buffer");
}

void Buffer::allocate(Use use) {
  const VolkDeviceTable& api = device_.api();
  const VkPhysicalDeviceMemoryProperties& memory = device_.adapter().memory;
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(device_.handle(), handle(), &needs);
  const std::string action = fmt::format("allocate {} bytes", needs.size);
  for (const VkMemoryPropertyFlags wanted :
       preferred_properties(use, device_.adapter().gpu.unified_memory)) {
    // Drivers list the plainest and fastest types first.
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      const VkMemoryType& offer = memory.memoryTypes[type];
      if ((needs.memoryTypeBits >> type & 1U) == 0 || (offer.propertyFlags & wanted) != wanted ||
          memory.memoryHeaps[offer.heapIndex].size < needs.size) {
        continue;
      }
      const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = type};
      VkDeviceMemory made = VK_NULL_HANDLE;
      const VkResult result = api.vkAllocateMemory(device_.handle(), &info, nullptr, &made);
      // One heap may be full while others have room. That of a card's window is only 256 MiB.
      if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) continue;
      check(result, action);
      memory_ = {device_.handle(), made, api.vkFreeMemory};
      coherent_ = (offer.propertyFlags & kCoherent) != 0;
      if ((wanted & kVisible) == 0) return;
      void* mapped = nullptr;
      check(api.vkMapMemory(device_.handle(), memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped), action);
      data_ = static_cast<std::byte*>(mapped);
      return;
    }
  }
  check(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
}

VkMappedMemoryRange Buffer::whole_range() const noexcept {
  return {.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
          .memory = memory_.get(),
          .size = VK_WHOLE_SIZE};
}

VkResult Buffer::flush() const noexcept {
  if (coherent_) return VK_SUCCESS;
  const VkMappedMemoryRange range = whole_range();
  return device_.api().vkFlushMappedMemoryRanges(device_.handle(), 1, &range);
}

VkResult Buffer::invalidate() const noexcept {
  if (coherent_) return VK_SUCCESS;
  const VkMappedMemoryRange range = whole_range();
  return device_.api().vkInvalidateMappedMemoryRanges(device_.handle(), 1, &range);
}

void Buffer::write(size_t offset, std::span<const std::byte> bytes) const {
  if (bytes.empty()) return;
  if (data_ != nullptr) {
    std::ranges::copy(bytes, data_ + offset);
    check(flush(), "upload constants");
    return;
  }
  const Buffer staging(device_, bytes.size(), Use::upload);
  staging.write(0, bytes);
  const Commands commands(device_);
  const VkBufferCopy copy{.dstOffset = offset, .size = bytes.size()};
  device_.api().vkCmdCopyBuffer(commands.handle(), staging.handle(), handle(), 1, &copy);
  commands.barrier(kCopyAccess, kShaderAccess);
  commands.finish();
  check(commands.run(), "upload constants");
}

}  // namespace ferrule::vulkan
