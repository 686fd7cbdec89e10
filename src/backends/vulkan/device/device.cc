#include "backends/vulkan/device/device.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backends/vulkan/device/feature_chain.h"

namespace ferrule::vulkan {

Device::Device(Adapter adapter, const std::function<void(VolkDeviceTable&)>& intercept)
    : adapter_(std::move(adapter)) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  FeatureChain chain(adapter_.features);
  if (adapter_.portability_subset) chain.extensions.push_back("VK_KHR_portability_subset");
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &chain.head,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(chain.extensions.size()),
      .ppEnabledExtensionNames = chain.extensions.data()};
  check(vkCreateDevice(adapter_.handle, &info, nullptr, &handle_), "open the GPU");
  volkLoadDeviceTable(&api_, handle_);
  if (intercept) intercept(api_);
  api_.vkGetDeviceQueue(handle_, adapter_.queue_family, 0, &queue_);
}

Device::~Device() {
  if (!is_forked()) api_.vkDestroyDevice(handle_, nullptr);
}

VkResult Device::run(VkCommandBuffer commands, VkFence fence) const noexcept {
  if (lost_) return VK_ERROR_DEVICE_LOST;
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  std::unique_lock lock(queue_mutex_);
  VkResult result = api_.vkQueueSubmit(queue_, 1, &info, fence);
  lock.unlock();
  const bool submitted = result == VK_SUCCESS;
  if (submitted) result = api_.vkWaitForFences(handle_, 1, &fence, VK_TRUE, UINT64_MAX);
  if (result == VK_SUCCESS) result = api_.vkResetFences(handle_, 1, &fence);
  // After a failed wait, nothing tells whether the work is still running.
  if (result == VK_ERROR_DEVICE_LOST || (submitted && result != VK_SUCCESS)) lost_ = true;
  return result;
}

Commands::Commands(const Device& device) : device_(device) {
  const VolkDeviceTable& api = device.api();
  pool_ = device.create(api.vkCreateCommandPool, api.vkDestroyCommandPool,
                        VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                                .queueFamilyIndex = device.adapter().queue_family},
                        "create a command pool");
  fence_ = device.create(api.vkCreateFence, api.vkDestroyFence,
                         VkFenceCreateInfo{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                         "create a fence");
  begin();
}

void Commands::begin() {
  const VolkDeviceTable& api = device_.api();
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool_.get(),
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
  check(api.vkAllocateCommandBuffers(device_.handle(), &info, &buffers_.emplace_back()),
        "create a command buffer");
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api.vkBeginCommandBuffer(handle(), &begin), "record commands");
}

void Commands::barrier(Access before, Access after) const noexcept {
  constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = before.kinds & kWrites,
                                .dstAccessMask = after.kinds};
  device_.api().vkCmdPipelineBarrier(handle(), before.stages, after.stages, 0, 1, &barrier, 0,
                                     nullptr, 0, nullptr);
}

int64_t Commands::make_room(int64_t groups, int64_t work_per_group) {
  const int64_t most = device_.adapter().tuning.submit_work;
  groups = std::clamp<int64_t>(most / work_per_group, 1, groups);
  if (work_ > 0 && work_ + groups * work_per_group > most) {
    finish();
    begin();
    work_ = 0;
  }
  work_ += groups * work_per_group;
  return groups;
}

/// A driver's clock runs from a submit to its end, so each waits for the one before.
VkResult Commands::run() const noexcept {
  for (VkCommandBuffer buffer : buffers_) {
    if (const VkResult result = device_.run(buffer, fence_.get()); result != VK_SUCCESS)
      return result;
  }
  return VK_SUCCESS;
}

void Commands::finish() const {
  check(device_.api().vkEndCommandBuffer(handle()), "record commands");
}

}  // namespace ferrule::vulkan
