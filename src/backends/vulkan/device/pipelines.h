#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/vulkan/device/device.h"
#include "backends/vulkan/device/shaders.h"

namespace ferrule::vulkan {

/// Every shader binds a result, up to four inputs and then its parameters.
inline constexpr uint32_t kTensorBindings = 5;

/// A shader with values for its specialisation constants. Tensor sizes are passed as shader
/// parameters instead, so layers of many shapes share one pipeline.
struct Variant {
  Shader shader;
  std::vector<int32_t> constants;

  friend auto operator<=>(const Variant&, const Variant&) = default;
};

/// A device and the pipelines that have been compiled for it. Programs on many threads share it.
class Pipelines {
 public:
  /// Loads what an earlier save() left in `cache_folder`. An empty path turns caching off.
  Pipelines(std::unique_ptr<const Device> device, const std::filesystem::path& cache_folder);

  const Device& device() const noexcept { return *device_; }
  VkDescriptorSetLayout set_layout() const noexcept { return set_layout_.get(); }
  /// A device without Features::fourth_input has a gap in them.
  std::span<const VkDescriptorSetLayoutBinding> bindings() const noexcept { return bindings_; }
  VkPipelineLayout layout() const noexcept { return layout_.get(); }

  /// Compiles the variant on first use.
  VkPipeline get(const Variant& variant);
  /// Writes the cache, if it has grown.
  void save();

 private:
  Owned<VkPipeline> compile(const Variant& variant);

  std::unique_ptr<const Device> device_;
  std::vector<VkDescriptorSetLayoutBinding> bindings_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::filesystem::path cache_path_;

  std::mutex mutex_;
  size_t saved_bytes_ = 0;
  size_t saved_pipelines_ = 0;
  std::map<Shader, Owned<VkShaderModule>> modules_;
  std::map<Variant, Owned<VkPipeline>> compiled_;
};

}  // namespace ferrule::vulkan
