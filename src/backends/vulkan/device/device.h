#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/vulkan/device/adapter.h"

namespace ferrule::vulkan {

/// Owns a Vulkan object of a device, and destroys it.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy) noexcept
      : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (*this && !is_forked()) destroy_(device_, handle_, nullptr);
  }

  Handle get() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != VK_NULL_HANDLE; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

/// An open GPU with its one queue. Safe to share between threads, and outlives all its objects.
class Device {
 public:
  /// `intercept` may replace the driver's functions, which is how tests make them fail.
  explicit Device(Adapter adapter, const std::function<void(VolkDeviceTable&)>& intercept = {});
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Adapter& adapter() const noexcept { return adapter_; }
  const VkPhysicalDeviceLimits& limits() const noexcept { return adapter_.properties.limits; }
  VkDevice handle() const noexcept { return handle_; }
  const VolkDeviceTable& api() const noexcept { return api_; }
  /// Nothing more can run on a device that is lost.
  bool is_lost() const noexcept { return lost_; }

  /// Calls one of the vkCreate functions. `action` is for check().
  template <typename Handle, typename Info, typename Create>
  Owned<Handle> create(Create make,
                       void(VKAPI_PTR* destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                       const Info& info, std::string_view action) const {
    Handle made = VK_NULL_HANDLE;
    check(make(handle_, &info, nullptr, &made), action);
    return {handle_, made, destroy};
  }

  /// Submits `commands` and waits for them. `fence` must be unsignalled, and is reset afterwards.
  VkResult run(VkCommandBuffer commands, VkFence fence) const noexcept;

 private:
  Adapter adapter_;
  VkDevice handle_ = VK_NULL_HANDLE;
  VolkDeviceTable api_{};
  VkQueue queue_ = VK_NULL_HANDLE;
  mutable std::mutex queue_mutex_;
  mutable std::atomic<bool> lost_ = false;
};

/// The stages of some work and the kinds of access that it makes.
struct Access {
  VkPipelineStageFlags stages;
  VkAccessFlags kinds;
};
inline constexpr Access kShaderAccess{
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_UNIFORM_READ_BIT};
inline constexpr Access kCopyAccess{VK_PIPELINE_STAGE_TRANSFER_BIT,
                                    VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
inline constexpr Access kHostAccess{VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT};

/// Command buffers that are recorded once and run any number of times, by one thread at a time.
/// Each is a submit of its own.
class Commands {
 public:
  /// Starts recording the first.
  explicit Commands(const Device& device);

  /// The one that is being recorded.
  VkCommandBuffer handle() const noexcept { return buffers_.back(); }
  void barrier(Access before, Access after) const noexcept;
  /// Returns how many of `groups` to dispatch now: at least one, and no more than fit in a submit.
  /// It first starts another submit if they do not all fit in this one.
  int64_t make_room(int64_t groups, int64_t work_per_group);
  void finish() const;
  VkResult run() const noexcept;

 private:
  void begin();

  const Device& device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  std::vector<VkCommandBuffer> buffers_;
  int64_t work_ = 0;
};

}  // namespace ferrule::vulkan
