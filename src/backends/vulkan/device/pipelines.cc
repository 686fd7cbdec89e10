#include "backends/vulkan/device/pipelines.h"

#include <utility>

#include "backends/vulkan/device/cache_file.h"

namespace ferrule::vulkan {

Pipelines::Pipelines(std::unique_ptr<const Device> device,
                     const std::filesystem::path& cache_folder)
    : device_(std::move(device)) {
  const VolkDeviceTable& api = device_->api();
  for (uint32_t i = 0; i <= kTensorBindings; ++i) {
    if (i == kTensorBindings - 1 && !device_->adapter().features.fourth_input) continue;
    bindings_.push_back({.binding = i,
                         .descriptorType = i < kTensorBindings ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
                                                               : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                         .descriptorCount = 1,
                         .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT});
  }
  const VkDescriptorSetLayoutCreateInfo set_info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = static_cast<uint32_t>(bindings_.size()),
      .pBindings = bindings_.data()};
  set_layout_ = device_->create(api.vkCreateDescriptorSetLayout, api.vkDestroyDescriptorSetLayout,
                                set_info, "describe the shaders' bindings");
  VkDescriptorSetLayout set = set_layout();
  const VkPushConstantRange first_group{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(int32_t)};
  const VkPipelineLayoutCreateInfo layout_info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .setLayoutCount = 1,
      .pSetLayouts = &set,
      .pushConstantRangeCount = 1,
      .pPushConstantRanges = &first_group};
  layout_ = device_->create(api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout, layout_info,
                            "describe the shaders' bindings");

  if (cache_folder.empty()) return;
  cache_path_ = cache_path(cache_folder, device_->adapter().properties);
  const std::vector<std::byte> saved = read_cache(cache_path_, device_->adapter().properties);
  saved_bytes_ = saved.size();
  const VkPipelineCacheCreateInfo cache_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = saved.size(),
                                             .pInitialData = saved.data()};
  cache_ = device_->create(api.vkCreatePipelineCache, api.vkDestroyPipelineCache, cache_info,
                           "create a pipeline cache");
}

VkPipeline Pipelines::get(const Variant& variant) {
  const std::scoped_lock lock(mutex_);
  Owned<VkPipeline>& pipeline = compiled_[variant];
  if (!pipeline) pipeline = compile(variant);
  return pipeline.get();
}

Owned<VkPipeline> Pipelines::compile(const Variant& variant) {
  const VolkDeviceTable& api = device_->api();
  Owned<VkShaderModule>& module = modules_[variant.shader];
  if (!module) {
    const std::vector<uint32_t> code = spirv(variant.shader);
    const VkShaderModuleCreateInfo info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size() * sizeof(uint32_t),
                                        .pCode = code.data()};
    module =
        device_->create(api.vkCreateShaderModule, api.vkDestroyShaderModule, info, "load a shader");
  }

  constexpr uint32_t kSize = sizeof(int32_t);
  const auto count = static_cast<uint32_t>(variant.constants.size());
  std::vector<VkSpecializationMapEntry> entries(count);
  for (uint32_t i = 0; i < count; ++i) entries[i] = {i, i * kSize, kSize};
  const VkSpecializationInfo constants{count, entries.data(), size_t{count} * kSize,
                                       variant.constants.data()};
  constexpr VkPipelineShaderStageCreateFlags kFullSubgroups =
      VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT |
      VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = variant.shader.subgroups ? kFullSubgroups : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout()};
  const auto create_one = [&](VkDevice device, auto* one, auto allocator, VkPipeline* made) {
    return api.vkCreateComputePipelines(device, cache_.get(), 1, one, allocator, made);
  };
  return device_->create(create_one, api.vkDestroyPipeline, info, "compile a shader");
}

void Pipelines::save() {
  if (!cache_) return;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(saved_pipelines_, compiled_.size()) == compiled_.size()) return;
  const auto read = [&](size_t& size, void* data) {
    return device_->api().vkGetPipelineCacheData(device_->handle(), cache_.get(), &size, data) ==
           VK_SUCCESS;
  };
  size_t size = 0;
  if (!read(size, nullptr) || size == saved_bytes_) return;
  std::vector<std::byte> data(size);
  if (!read(size, data.data())) return;
  write_cache(cache_path_, std::span(data).first(size));
  saved_bytes_ = size;
}

}  // namespace ferrule::vulkan
