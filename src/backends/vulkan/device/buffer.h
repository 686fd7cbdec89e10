#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/vulkan/device/device.h"

namespace ferrule::vulkan {

/// The strictest alignment that a device may ask of a bound range.
inline constexpr size_t kBindingAlignment = 256;

/// A buffer with an allocation of its own.
class Buffer {
 public:
  enum class Use : uint8_t {
    device,     ///< The host never touches it.
    constants,  ///< The host fills it through write().
    upload,     ///< The host writes it in place.
    download,   ///< The host reads it in place.
  };

  /// Throws ErrorCode::device when the allocation fails.
  Buffer(const Device& device, size_t size, Use use);

  VkBuffer handle() const noexcept { return buffer_.get(); }
  size_t size() const noexcept { return size_; }
  /// Null unless the buffer is mapped into the host's memory.
  std::byte* data() const noexcept { return data_; }

  /// Makes the host's writes to data() visible to the device.
  VkResult flush() const noexcept;
  /// Makes the device's writes visible in data().
  VkResult invalidate() const noexcept;
  /// Returns once the bytes are on the device. Goes through a staging buffer when data() is null.
  void write(size_t offset, std::span<const std::byte> bytes) const;

 private:
  void allocate(Use use);
  VkMappedMemoryRange whole_range() const noexcept;

  const Device& device_;
  size_t size_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  std::byte* data_ = nullptr;
  bool coherent_ = false;
};

}  // namespace ferrule::vulkan
