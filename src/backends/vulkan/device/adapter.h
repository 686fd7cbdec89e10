// Finds and describes the machine's GPUs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/vulkan/device/api.h"
#include "ferrule/model.h"

namespace ferrule::vulkan {

/// Performance traits of a GPU, from which steps choose their tiles and splits.
struct Tuning {
  /// Whether shared memory is faster than the cache.
  bool shared_tiles = true;
  /// About how many work groups keep the device busy.
  int64_t busy_groups = 32;
  /// The most multiply-accumulates in one submit. A driver resets a GPU that spends about two
  /// seconds on one, and the slowest GPUs do 2 G of them in a second.
  int64_t submit_work = int64_t{1} << 30;
};

/// The optional features that shaders can use.
struct Features {
  bool dot_products = false;
  bool halves = false;
  /// Operations among four neighbours, in subgroups that are known to be full.
  bool subgroups = false;
  /// A fifth storage buffer.
  bool fourth_input = false;
};

/// A GPU with Vulkan 1.1 and a compute queue, before it is opened.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  Gpu gpu;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  size_t largest_allocation = 0;
  uint32_t queue_family = 0;
  /// 0 when the queue has no clock.
  uint32_t timestamp_bits = 0;
  /// Set for Vulkan on top of another API. The device must then be opened with the extension
  /// VK_KHR_portability_subset.
  bool portability_subset = false;
  Tuning tuning;
  Features offered;
  /// Those that the device is opened with. It may offer one that it only emulates.
  Features features;
};

/// Prefers a family without graphics, whose work does not hold up the screen.
std::optional<uint32_t> choose_queue_family(std::span<const VkQueueFamilyProperties> families);

/// The Vulkan instance and its GPUs. It is created on first use and stays until the process ends,
/// since unloading drivers while static objects are destroyed is not safe.
struct System {
  VkInstance instance = VK_NULL_HANDLE;
  std::vector<Adapter> adapters;
  /// Why `adapters` is empty, if it is.
  std::string problem;
};
const System& vulkan_system();

/// Whether this process was forked from one that had started Vulkan. It then lacks the driver's
/// threads, and any call may hang, even one that destroys an object.
bool is_forked() noexcept;
inline constexpr const char* kForkProblem =
    "the GPU cannot be used in a process that was forked after its parent used Vulkan; start the "
    "process with spawn, or use the cpu backend";

/// The position of the GPU that CompileOptions::device names. Throws when none fits.
size_t choose_gpu(const std::vector<Gpu>& gpus, std::string_view wanted);

}  // namespace ferrule::vulkan
