#include "backends/vulkan/device/cache_file.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "base/fail.h"
#include "base/file.h"

namespace ferrule::vulkan {
namespace {

/// Another standard library may hash differently, which only costs one start without the cache.
size_t checksum(std::span<const std::byte> data) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(data.data()), data.size()});
}

bool is_from(std::span<const std::byte> data, const VkPhysicalDeviceProperties& device) {
  VkPipelineCacheHeaderVersionOne header{.headerVersion = VK_PIPELINE_CACHE_HEADER_VERSION_ONE};
  if (data.size() < sizeof(header)) return false;
  std::memcpy(&header, data.data(), sizeof(header));
  return header.headerVersion == VK_PIPELINE_CACHE_HEADER_VERSION_ONE &&
         header.vendorID == device.vendorID && header.deviceID == device.deviceID &&
         std::ranges::equal(header.pipelineCacheUUID, device.pipelineCacheUUID);
}

}  // namespace

std::filesystem::path cache_path(const std::filesystem::path& folder,
                                 const VkPhysicalDeviceProperties& device) {
  return folder / fmt::format("pipelines-{:04x}-{:04x}.bin", device.vendorID, device.deviceID);
}

std::vector<std::byte> read_cache(const std::filesystem::path& path,
                                  const VkPhysicalDeviceProperties& device) {
  std::shared_ptr<const FileBytes> file;
  try {
    file = FileBytes::map(path);
  } catch (const Error&) {
    return {};
  }
  size_t expected = 0;
  if (file->bytes().size() < sizeof(expected)) return {};
  std::memcpy(&expected, file->bytes().data(), sizeof(expected));
  const std::span<const std::byte> data = file->bytes().subspan(sizeof(expected));
  if (!is_from(data, device) || checksum(data) != expected) return {};
  return {data.begin(), data.end()};
}

void write_cache(const std::filesystem::path& path, std::span<const std::byte> data) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const size_t sum = checksum(data);
  try {
    write_file_atomically(path, {std::as_bytes(std::span(&sum, 1)), data});
  } catch (const Error&) {
    return;
  }
}

}  // namespace ferrule::vulkan
