// The file in which a driver's compiled pipelines are kept between starts: a checksum, then the
// driver's own data. Drivers trust that data, and some crash on a damaged copy.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "backends/vulkan/device/api.h"

namespace ferrule::vulkan {

std::filesystem::path cache_path(const std::filesystem::path& folder,
                                 const VkPhysicalDeviceProperties& device);

/// Empty when the file is missing or damaged, or is from another device or driver.
std::vector<std::byte> read_cache(const std::filesystem::path& path,
                                  const VkPhysicalDeviceProperties& device);

/// A cache only saves time, so failing to write it is no error.
void write_cache(const std::filesystem::path& path, std::span<const std::byte> data);

}  // namespace ferrule::vulkan
